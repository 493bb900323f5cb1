import type { CertificateRow } from '../views/certificates.ts';
import { type Child, h } from './dom.ts';
import { count, moment, none, span } from './format.ts';
import { badge, card, table, type Tone } from './parts.ts';

type Link = NonNullable<CertificateRow['summary']>['chain'][number];

/** A chain is only as good as its weakest certificate. */
function standingOf(chain: readonly Link[], now: number): [Tone, string, Link] {
  const early = chain.find(({ not_before }) => now < Date.parse(not_before));
  if (early) return ['bad', 'not yet valid', early];
  const first = chain.toSorted((a, b) => Date.parse(a.not_after) - Date.parse(b.not_after))[0]!;
  const leftMs = Date.parse(first.not_after) - now;
  if (leftMs <= 0) return ['bad', `expired ${span(-leftMs)} ago`, first];
  // Leaves live from six days to a year, and are usually renewed with a third left.
  const left = leftMs / (Date.parse(chain[0]!.not_after) - Date.parse(chain[0]!.not_before));
  return [left < 0.1 ? 'bad' : left < 0.25 ? 'warn' : 'good', `${span(leftMs)} left`, first];
}

function cells({ name, arms, origin, summary, renewal_error }: CertificateRow, now: number): Child[] {
  if (!summary) return [h('b', name), badge('warn', 'unreadable here'), none, arms.join(', '), none, none];
  const [tone, words, weakest] = standingOf(summary.chain, now);
  return [
    [h('b', name), h('span.note.line', origin === 'edge' ? 'as served' : 'from its file; no edge reports here')],
    [
      badge(tone === 'good' && (renewal_error || origin === 'file') ? 'plain' : tone, words),
      h(
        'span.note.line',
        moment(weakest.not_after),
        weakest !== summary.chain[0] && `, the intermediate ${weakest.subject}`,
      ),
      renewal_error && [badge('bad', 'renewal refused'), h('span.note.line', renewal_error)],
    ],
    summary.key_type,
    arms.join(', '),
    [
      summary.names.slice(0, 3).join(', '),
      summary.names.length > 3 && ` and ${summary.names.length - 3} more`,
      h('span.note.line', `by ${summary.issuer}`),
    ],
    `${count(summary.chain_bytes)} B`,
  ];
}

export function certificatesCard({ rows, now }: { rows: readonly CertificateRow[]; now: string }): HTMLElement {
  const note = 'As of now. Each on its own: an expiring RSA fallback can hide behind a healthy ECDSA certificate.';
  const headings = ['Name', 'Expiry', 'Key', 'Arms', 'Issued for', '#Chain'];
  return card(
    { title: 'Certificates', note },
    table(
      'Certificates',
      headings,
      rows.map((row) => cells(row, Date.parse(now))),
      { stacks: true },
    ),
  );
}
