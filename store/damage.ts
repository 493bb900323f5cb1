// Notices damaged files in the embedded store. ClickHouse sets a part that it cannot load aside without a word, and
// finds damage within a part only when something reads it.
import { repeat } from '../infra/host/repeat.ts';
import type { Store } from '../model/store.ts';

const checkEveryMs = 24 * 3_600_000;
const partsNamed = 3;

export interface Damage {
  readonly parts: number;
  readonly problems: string[];
}

export interface DamageWatch {
  damage(signal: AbortSignal): Promise<Damage>;
  stop(): Promise<void>;
}

interface StoredPart {
  readonly table: string;
  readonly path: string;
}

function listed(parts: readonly StoredPart[]): string {
  const more = parts.length > partsNamed ? ` and ${parts.length - partsNamed} more` : '';
  return (
    parts
      .slice(0, partsNamed)
      .map(({ table, path }) => `${path} (${table})`)
      .join(', ') + more
  );
}

/** The parts that do not match their checksums. It reads the whole store. */
async function unreadableParts(admin: Store, signal: AbortSignal): Promise<StoredPart[]> {
  const settings = { max_threads: 1, check_query_single_value_result: 0 };
  type Checked = { table: string; part_path: string; is_passed: number };
  const checked = await admin.rows<Checked>('CHECK ALL TABLES', {}, { settings, signal });
  const failed = checked.filter(({ is_passed }) => !is_passed).map(({ table, part_path }) => `${table} ${part_path}`);
  // A part that was merged away meanwhile fails too, and is no longer active.
  const sql = "SELECT table, path FROM system.parts WHERE active AND has({failed:Array(String)}, table || ' ' || name)";
  return failed.length === 0 ? [] : admin.rows<StoredPart>(sql, { failed }, { signal });
}

/** Checks every file at the start, once a day, and when a statement has met damage. */
export function watchDamage(admin: Store): DamageWatch {
  let unreadable: StoredPart[] = [];
  let checked: { errors: number; atMs: number } | undefined;
  async function errorsSoFar(signal: AbortSignal): Promise<number> {
    const sql = `SELECT sum(value) AS errors FROM system.errors
      WHERE match(name, 'CHECKSUM|CORRUPTED|DECOMPRESS|UNKNOWN_CODEC|TOO_LARGE_SIZE_COMPRESSED|CANNOT_READ_ALL_DATA')`;
    return (await admin.rows<{ errors: number }>(sql, {}, { signal }))[0]!.errors;
  }
  const checking = repeat(30_000, async (signal) => {
    const isFresh = checked && Date.now() - checked.atMs < checkEveryMs;
    // Damage that is known goes on causing errors.
    if (isFresh && (unreadable.length > 0 || (await errorsSoFar(signal)) === checked?.errors)) return;
    unreadable = await unreadableParts(admin, signal);
    checked = { errors: await errorsSoFar(signal), atMs: Date.now() };
  });

  async function damage(signal: AbortSignal): Promise<Damage> {
    const sql = "SELECT table, path FROM system.detached_parts WHERE startsWith(reason, 'broken') ORDER BY path";
    const lost = await admin.rows<StoredPart>(sql, {}, { signal });
    const problems = [
      lost.length > 0 &&
        `The store has lost the rows of ${lost.length} damaged part(s), which it set aside: ${listed(lost)}. ` +
          'Restore a backup, or delete those folders to go on without the rows.',
      unreadable.length > 0 &&
        `${unreadable.length} part(s) of the store are damaged, and statements that read them fail: ` +
          `${listed(unreadable)}. Stop up, then restore a backup, or delete those folders to go on without their rows.`,
    ];
    return { parts: lost.length + unreadable.length, problems: problems.filter((text) => text !== false) };
  }
  return { damage, stop: () => checking.stop() };
}
