import type { Chunks } from './lines.ts';

const quote = 0x22;
const apostrophe = Uint8Array.of(0x27);
const startsFormula = new Set(Buffer.from('=+-@\t\r'));

/**
 * Spreadsheets run a cell that starts with `=`, `+`, `-` or `@`, quoted or not, and a client chooses its User-Agent.
 * An apostrophe in front keeps it text. ClickHouse's CSV quotes every string and no number, so -1 stays a number.
 */
export async function* keepAsText(csv: Chunks): AsyncGenerator<Uint8Array> {
  let state: 'outside' | 'opened' | 'inside' | 'closed' = 'outside';
  for await (const chunk of csv) {
    const parts: Uint8Array[] = [];
    let from = 0;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at]!;
      if (state === 'opened' && startsFormula.has(byte)) {
        parts.push(chunk.subarray(from, at), apostrophe);
        from = at;
      }
      // A quote right after a closing one is an escaped quote, not a new cell.
      if (byte === quote) state = state === 'outside' ? 'opened' : state === 'closed' ? 'inside' : 'closed';
      else state = state === 'outside' || state === 'closed' ? 'outside' : 'inside';
    }
    yield parts.length === 0 ? chunk : Buffer.concat([...parts, chunk.subarray(from)]);
  }
}
