import { CheckError, InputError } from '../../model/errors.ts';
import { StatementError } from '../../store/client.ts';

const notTheStatement = /^(AUTHENTICATION_FAILED|REQUIRED_PASSWORD|TOO_MANY_SIMULTANEOUS_QUERIES|NETWORK_ERROR)$/;

/** Turns ClickHouse's refusal of a user's statement into an InputError. Other errors pass unchanged. */
export function blameStatement(error: unknown): unknown {
  if (!(error instanceof StatementError) || notTheStatement.test(error.type)) return error;
  const message = error.message
    .replace(/:? In scope SELECT formatQuery.*$/s, '')
    .replace(/ Expected one of: .*$|\. \.\s*$/s, '');
  const isForbidden = error.type === 'ACCESS_DENIED' || error.type === 'READONLY';
  return new InputError(message, isForbidden ? 'SQL is read-only, and reaches only the public views.' : undefined);
}

const marker = Buffer.from('\r\n__exception__\r\n');
const longestTrailerBytes = 20_000;

/**
 * Passes a result on, and throws the error in its trailer. Once rows are out, ClickHouse reports a failure that way,
 * and then breaks the connection.
 */
export async function* failingLoudly(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  // Bytes from a marker on wait here. They were data after all if the stream ends well or runs on.
  let held: Buffer = Buffer.alloc(0);
  try {
    for await (const chunk of chunks) {
      const bytes = Buffer.concat([held, chunk]);
      const at = bytes.indexOf(marker, Math.max(0, bytes.length - longestTrailerBytes));
      const cut = at >= 0 ? at : bytes.length - partialMarkerLength(bytes);
      held = bytes.subarray(cut);
      if (cut > 0) yield bytes.subarray(0, cut);
    }
  } catch {
    const cause = /Code: \d+\. DB::Exception: (.*?)(?: \(version |\n)/.exec(held.toString())?.[1];
    throw new CheckError(`the result is incomplete: ${cause ?? 'the connection to the store broke'}`);
  }
  if (held.length > 0) yield held;
}

function partialMarkerLength(bytes: Buffer): number {
  let length = Math.min(marker.length - 1, bytes.length);
  while (length > 0 && !bytes.subarray(-length).equals(marker.subarray(0, length))) length--;
  return length;
}
