// The top of the Rollout page: the rollout's state as the verdict gives it, and the next step.
import type { RolloutState, Verdict } from '../../../model/verdict.ts';
import { hasClients } from './answers.ts';
import { h, set } from './dom.ts';
import { sentence, span } from './format.ts';
import { badge, bullets, command, signs, type Tone } from './parts.ts';

const states: Readonly<Record<RolloutState, [Tone, string]>> = {
  not_started: ['plain', 'Not started'],
  waiting: ['plain', 'Wait'],
  advancing: ['good', 'Advance'],
  harmed: ['bad', 'Roll back'],
  invalid: ['warn', 'Invalid'],
  complete: ['good', 'Complete'],
  unguarded: ['warn', 'Complete, but unguarded'],
  aborted: ['warn', 'Aborted'],
  rolled_back: ['bad', 'Rolled back'],
};
const reasonsInView = 3;

/** How long the stage and the rest of the rollout will take, at the site's own traffic. */
function waitOf({ pace, rollout, holds, reasons }: Verdict): string {
  if (holds.length > 0 || !['not_started', 'waiting', 'advancing'].includes(rollout.state)) return '';
  const whole = pace.next_percent !== null && pace.forecast[pace.rule].ms;
  const own = pace.reasons.filter((reason) => !reasons.includes(reason));
  return [...own, ...(whole ? [`If all goes well, the rest of the rollout takes about ${span(whole)}.`] : [])].join(
    ' ',
  );
}

export function banner(verdict: Verdict): HTMLElement {
  const { rollout, reasons, notes, experiment, freshness, recent } = verdict;
  const wait = waitOf(verdict);
  const [usual, word] = states[rollout.state];
  const isFailing = recent.findings.some(({ arm }) => hasClients(verdict, arm));
  const tone = usual !== 'bad' && (isFailing || (usual === 'good' && !freshness.fresh)) ? 'warn' : usual;
  const split = Object.entries(rollout.percents ?? {}).filter(([arm]) => arm !== 'control');
  const isExposed = split.some(([, percent]) => percent > 0);
  // Reasons and notes are shown as they are, since one may begin with a client's name, such as curl.
  const all = reasons.filter((reason) => sentence(reason) !== sentence(rollout.summary));
  // While it only waits for clients, one sentence says so, and each guardrail's own count is a detail.
  const inView = wait && rollout.state === 'waiting' ? 0 : reasonsInView;
  const rest = [...all.slice(inView), ...notes.filter((note) => !wait || !note.endsWith('rollout.pace: risk.'))];
  return h(
    `section.card.decision.${tone}`,
    set(h('span.sign', signs[tone]), { 'aria-hidden': 'true' }),
    h(
      'div',
      h(
        'p.eyebrow',
        experiment,
        split.map(([arm, percent]) => ` · ${arm} at ${percent}%`),
        !freshness.fresh && badge('warn', 'no fresh data'),
        isFailing && badge('bad', 'visitors are failing'),
        isExposed && !rollout.guarded && badge('warn', 'unguarded'),
      ),
      h('h2', word),
      h('p.lead', sentence(rollout.summary)),
      wait && h('p.wait', wait),
      h(
        'div.next',
        h('p', h('b', 'Next: '), sentence(rollout.next.why)),
        rollout.next.command && command(rollout.next.command),
      ),
      inView > 0 && bullets(all.slice(0, inView)),
      rest.length > 0 && h('details', h('summary', `${rest.length} more: reasons and notes`), bullets(rest)),
    ),
  );
}
