// The three questions at the top of the Rollout page.
import type { Breakage, Comparison, HandshakeKind, Verdict } from '../../../model/verdict.ts';
import { type Effect, sizeOf } from './charts.ts';
import { h } from './dom.ts';
import { count, counted, ms, named, range, sentence, signed } from './format.ts';
import { tile } from './parts.ts';

export const kindNames: Readonly<Record<HandshakeKind, string>> = { full: 'full handshake', all: 'handshake' };

export function effectsBy(comparison: Comparison, dimension: 'client_family' | 'network'): Effect[] {
  return comparison.segments
    .filter((segment) => segment.dimension === dimension)
    .map(({ value, clients, latency }) => ({
      label: named(value),
      clients,
      change: latency[comparison.tail_handshakes].p50,
    }));
}

function isItFaster(comparison: Comparison, subject: string, confidence: number): HTMLElement {
  const question = `Is ${subject} faster?`;
  const { p50, p95 } = comparison.overall.latency[comparison.tail_handshakes];
  if (p50.kind !== 'measured') return tile(question, 'plain', 'No answer yet', sentence(p50.reason));
  const size = `${ms(Math.abs(p50.change_ms.estimate))}`;
  const [tone, answer] = (
    {
      faster: ['good', `Yes, by ${size}`],
      slower: ['bad', `No, ${size} slower`],
      unclear: ['plain', 'No clear change'],
    } as const
  )[p50.finding];
  return tile(
    question,
    tone,
    answer,
    [
      `The median ${kindNames[comparison.tail_handshakes]} goes from `,
      h('b', ms(p50.control_ms)),
      ' to ',
      h('b', ms(p50.treatment_ms)),
      ` (${signed(p50.change_percent.estimate)}%).`,
    ],
    `${confidence}% interval: ${range(p50.change_ms, ' ms')}. ${p95.kind === 'measured' ? `At p95: ${range(p95.change_ms, ' ms')}.` : 'No answer for p95 yet.'}`,
  );
}

function forWhom(comparison: Comparison): HTMLElement {
  const families = effectsBy(comparison, 'client_family');
  const networks = effectsBy(comparison, 'network').map((effect) => ({ ...effect, label: `RTT ${effect.label}` }));
  // A single network class is everyone, and says nothing of whom.
  const all = [...families, ...(networks.length > 1 ? networks : [])];
  const measured = all.flatMap(({ label, clients, change }) =>
    change.kind === 'measured' ? [{ label, clients, ...change }] : [],
  );
  if (measured.length === 0) {
    return tile('For whom?', 'plain', 'No answer yet', 'No client type or network has enough clients in both arms.');
  }
  const faster = measured.filter(({ finding }) => finding === 'faster');
  const slower = measured.filter(({ finding }) => finding === 'slower');
  const largest = (segments: typeof measured): string =>
    segments
      .map(({ label, change_ms }) => ({ label, size: Math.abs(change_ms.estimate) }))
      .sort((a, b) => b.size - a.size)
      .slice(0, 2)
      .map(({ label, size }) => `${label} (${ms(size)})`)
      .join(', ');
  const [first, second] = faster
    .filter(({ label }) => families.some((family) => family.label === label))
    .sort((a, b) => sizeOf(b) - sizeOf(a));
  const names = (first ? [first, second] : [faster[0]]).flatMap((segment) => segment?.label ?? []);
  const others = faster.length > names.length ? ` +${faster.length - names.length}` : '';
  const undecided = all.length - faster.length - slower.length;
  return tile(
    'For whom?',
    slower.length > 0 ? 'warn' : faster.length > 0 ? 'good' : 'plain',
    names.length > 0 ? `${names.join(', ')}${others}` : slower.length > 0 ? 'Faster for none' : 'Not clear yet',
    faster.length > 0 && `Largest gains: ${largest(faster)}.`,
    slower.length > 0 && h('b', `Slower for ${counted(slower.length, 'group')}, most of all ${largest(slower)}.`),
    `Client types and networks: ${faster.length} faster, ${slower.length} slower, ${undecided} undecided.`,
  );
}

export const symptomWords: Readonly<Record<Breakage['symptom'], string>> = {
  failed_handshakes: 'fail the handshake',
  no_request: 'hang up without a request',
};

export const whoOf = (breakage: Breakage): string => breakage.client_family ?? 'An unnamed client';

/** "No" needs the guardrails to have shown it. An empty list of who breaks is not enough. */
function didAnyoneBreak(verdict: Verdict, { arm, overall, segments, clients }: Comparison): HTMLElement {
  const question = 'Did anyone break?';
  const breakages = verdict.who_breaks.filter((breakage) => breakage.arm === arm);
  const worst = breakages.find(({ confirmed }) => confirmed) ?? breakages[0];
  if (worst) {
    const { treatment, control } = worst;
    return tile(
      question,
      worst.confirmed ? 'bad' : 'warn',
      `${worst.confirmed ? 'Yes' : 'Perhaps'}: ${whoOf(worst)}`,
      `${count(treatment.affected_clients)} of ${counted(treatment.clients, 'client')} in ${arm} ${symptomWords[worst.symptom]}, against ${count(control.affected_clients)} of ${count(control.clients)} in control.`,
      breakages.length > 1 && `${counted(breakages.length - 1, 'more group')} below.`,
    );
  }
  const kindsOf = ({ guardrails }: typeof overall): string[] => [
    guardrails.failed_handshakes.kind,
    guardrails.no_request.kind,
  ];
  const seen = `${counted(clients.treatment, 'client')} in ${arm}, ${count(clients.control)} in control.`;
  if ([overall, ...segments].flatMap(kindsOf).includes('harm')) {
    return tile(
      question,
      'bad',
      'Yes',
      'More connections fail or go unused than the margin allows. The reasons above say where.',
      seen,
    );
  }
  if (kindsOf(overall).every((kind) => kind === 'within')) {
    return tile(
      question,
      'good',
      'No sign of it',
      'Failed handshakes and unused connections are within their margins, and no client type stands out.',
      seen,
    );
  }
  return tile(
    question,
    'plain',
    'Too early to say',
    'No client type stands out, but a rise in failures cannot be ruled out yet.',
    seen,
  );
}

export function answerTiles(
  verdict: Verdict,
  comparison: Comparison,
  subject: string,
  confidence: number,
): HTMLElement {
  // With a broken split the arms are not comparable, whatever the numbers say.
  const timing =
    verdict.decision === 'invalid'
      ? [`Is ${subject} faster?`, 'For whom?'].map((question) =>
          tile(question, 'warn', 'Cannot tell', 'The arms are not comparable until the experiment is repaired.'),
        )
      : [isItFaster(comparison, subject, confidence), forWhom(comparison)];
  return h('div.tiles', timing, didAnyoneBreak(verdict, comparison));
}
