// Who breaks. A client that rejects a certificate sends no User-Agent, so it is found by its fingerprint, and named
// after the clients that share it.
import { controlArm } from '../../model/record.ts';
import type { Affected, Breakage } from '../../model/verdict.ts';
import type { Judged, JudgedArm } from '../../queries/comparison/compare.ts';
import { type OutcomesCell, type Symptom, symptoms } from '../../queries/comparison/evidence.ts';

/** Whether nearly all of a fingerprint's few clients fail in the arm alone. That is listed, and decides nothing. */
function isSuspect({ rates }: Judged, symptom: Symptom): boolean {
  if (!rates) return false;
  const { control, treatment } = rates[symptom];
  // A client that fails in control and finishes in the arm, as a cipher scanner may, is no worse off there.
  const failsInControl = symptom === 'no_request' ? rates.failed_handshakes.control.share : 0;
  return treatment.groupsHit >= 3 && treatment.share >= 0.75 && control.share + failsInControl <= 0.1;
}

const familyOf = ({ cells }: Judged): string => cells.outcomes.find((cell) => cell.family)?.family ?? '';

/** Adds up stages and fingerprints, so a client may count twice until the store corrects it. */
function affectedIn(cells: readonly OutcomesCell[], symptom: Symptom): Affected {
  const total = (of: (cell: OutcomesCell) => number): number => cells.reduce((sum, cell) => sum + of(cell), 0);
  return {
    clients: total((cell) => cell.clients),
    affected_clients: total((cell) => cell[`${symptom}_clients`]),
    connections: total((cell) => cell.connections),
    affected_connections: total((cell) => cell[`${symptom}_connections`]),
  };
}

function breakagesOf({ comparison: { arm }, segments }: JudgedArm, symptom: Symptom): Breakage[] {
  const harmed = ({ segment }: Judged): boolean => segment.guardrails[symptom].kind === 'harm';
  const fingerprints = segments.filter(({ cells }) => cells.dimension === 'fingerprint' && cells.value !== '');
  const harmedFamilies = new Set(
    segments.filter((one) => one.cells.dimension === 'client_family' && harmed(one)).map(({ cells }) => cells.value),
  );
  const explained = new Set(fingerprints.filter(harmed).map(familyOf));
  const worse = ({ rates }: Judged): boolean =>
    !!rates && rates[symptom].treatment.share > rates[symptom].control.share;
  // A family's harm may be spread over fingerprints that are each too small to show it.
  const shares = (one: Judged): boolean =>
    harmedFamilies.has(familyOf(one)) && !explained.has(familyOf(one)) && worse(one);
  const found = fingerprints.filter((one) => harmed(one) || shares(one) || isSuspect(one, symptom));

  return [...Map.groupBy(found, (one) => familyOf(one) || one.cells.value).values()].map((members) => {
    const family = familyOf(members[0]!);
    const cellsIn = (name: string): OutcomesCell[] =>
      members.flatMap(({ cells }) => cells.outcomes.filter((cell) => cell.arm === name));
    const [worst] = cellsIn(arm).sort((a, b) => b.failed_handshakes_clients - a.failed_handshakes_clients);
    return {
      arm,
      symptom,
      client_family: family || null,
      seen_as: family ? [family] : [],
      fingerprints: members.map(({ cells }) => cells.value),
      failure_reason: (symptom === 'failed_handshakes' && worst?.failure_reason) || null,
      confirmed: members.some(harmed) || harmedFamilies.has(family),
      control: affectedIn(cellsIn(controlArm), symptom),
      treatment: affectedIn(cellsIn(arm), symptom),
    };
  });
}

/** The confirmed first, then by the number of clients hurt. */
export function whoBreaks(arms: readonly JudgedArm[]): Breakage[] {
  return arms
    .flatMap((arm) => symptoms.flatMap((symptom) => breakagesOf(arm, symptom)))
    .sort((a, b) => +b.confirmed - +a.confirmed || b.treatment.affected_clients - a.treatment.affected_clients);
}
