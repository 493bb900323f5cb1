import { access, constants, statfs } from 'node:fs/promises';
import { makePrivateDir } from '../../infra/files.ts';
import { recordedEndpoints } from '../../infra/host/endpoints.ts';
import { appendEvent } from '../../infra/host/events.ts';
import type { Part } from '../../infra/host/part.ts';
import { repeat } from '../../infra/host/repeat.ts';
import { until } from '../../infra/host/until.ts';
import { messageOf } from '../../model/errors.ts';
import { logFoldersOf, recordsDirOf } from '../../model/layout.ts';
import { connectStore } from '../../store/connect.ts';
import { type Progress, readProgress } from '../progress.ts';
import { backlogSince, findShipped, listSpool, readyToClose, rotate, type SpoolFile } from './files.ts';
import { bytesOf, trimHeartbeats, unlessGone } from './files.ts';
import { describeDrops, droppedRecords, reportLosses } from './losses.ts';
import { acksFrom } from './acks.ts';
import { UnforwardedLogs } from './unforwarded.ts';
import { isInUseByFileLog } from './upgrade.ts';

const rotateEveryMs = 60_000;
/** How long a closed file is kept at the least. The module writes again what took it over a second; see writer.rs. */
const graceMs = 1200;
const flushDeadlineMs = 15_000;
/** A pod's files end with it, so it waits for a store that is away. Envoy Gateway gives it five minutes after Envoy's drain. */
const podFlushDeadlineMs = 240_000;
const backlogEveryMs = 5000;
const lowDiskBytes = 16e6;

/** `storeFailure` is why the store could not be asked whether the log has arrived. */
export function describeWait(seconds: number, storeFailure: string | undefined): string {
  const waited = `A log has waited ${seconds} s`;
  return storeFailure === undefined
    ? `${waited} for the collector to deliver it. Look at the collector.`
    : `${waited}, and the store cannot be asked whether it has arrived: ${storeFailure}`;
}

/**
 * A warning if `up` cannot read and write the log. Envoy may run as another user, whose files need the folder's group.
 */
function describeRefusal({ path }: SpoolFile): Promise<string | void> {
  return unlessGone(access(path, constants.R_OK | constants.W_OK)).catch(
    (error: unknown) => `A log cannot be delivered and deleted until up may read and write it: ${messageOf(error)}`,
  );
}

const isLive = (file: SpoolFile): boolean => file.rotatedMs === undefined;

/**
 * Rotates and deletes the logs. It stops after the edge and before the collector, so the edge's last records are in the
 * store when `up` ends.
 */
export const spoolPart: Part = {
  name: 'spool',
  role: 'edge',
  uses: (config) => [config.collector.log_limit, config.store, config.edge.name, logFoldersOf(config)],
  async start({ config, layout, env, edgeName, roles }) {
    makePrivateDir(layout.spool);
    const store = connectStore(config, env, 'reader');
    async function progress(): Promise<Progress | undefined> {
      const metrics = roles.includes('collector') ? recordedEndpoints(config.data_dir)['collector.metrics'] : undefined;
      return metrics === undefined ? undefined : readProgress(metrics);
    }
    const acks = acksFrom(progress);
    const limitBytes = config.collector.log_limit;
    const recordsDir = recordsDirOf(config);
    const list = (): Promise<SpoolFile[]> => listSpool(logFoldersOf(config));
    const listClosed = async (): Promise<SpoolFile[]> => (await list()).filter((file) => !isLive(file));

    async function close(files: readonly SpoolFile[]): Promise<void> {
      for (const file of files) if (!isInUseByFileLog(config, file)) await rotate(file);
    }

    let rotatedAt = performance.now();
    const rotation = repeat(500, async () => {
      const isDue = performance.now() - rotatedAt >= rotateEveryMs;
      if (isDue) rotatedAt = performance.now();
      const files = await list();
      await close(readyToClose(files, limitBytes, isDue));
      await trimHeartbeats(files, limitBytes);
      reportLosses(layout, recordsDir, edgeName);
    });

    const unforwarded = new UnforwardedLogs(limitBytes);
    let closedSince = new Map<string, number>();
    /** Deletes the logs that the store has. Gives true if no closed log was left to begin with. */
    async function deleteShipped(): Promise<boolean> {
      const files = await listClosed();
      closedSince = new Map(files.map(({ path }) => [path, closedSince.get(path) ?? performance.now()]));
      const shipped = await findShipped(files, edgeName, store, acks);
      const isBehind = config.collector.forward && shipped.length > 0 && (await progress())?.isReading;
      for (const { file, remove } of isBehind && unforwarded.mayWait(files) ? [] : shipped) {
        if (performance.now() - closedSince.get(file.path)! < graceMs) continue;
        if ((await remove()) && isBehind) unforwarded.add(file);
      }
      return files.length === 0;
    }
    const deletion = repeat(1000, async () => void (await deleteShipped()));

    // Heartbeats have a log of their own, and overtake a backlog. A `backlog` event goes with them, so that the edge's
    // data is not taken for fresh.
    const warning = repeat(backlogEveryMs, async () => {
      const since_ms = backlogSince(await listClosed(), Date.now());
      if (since_ms !== undefined) appendEvent(layout, edgeName, 'backlog', { since_ms });
    });

    const stopChores = (): Promise<unknown> => Promise.all([rotation.stop(), deletion.stop(), warning.stop()]);

    async function flush(): Promise<void> {
      await close((await list()).filter(isLive));
      async function isEmpty(): Promise<boolean> {
        try {
          reportLosses(layout, recordsDir, edgeName);
        } catch {
          // The counts stay where they are. On a full disk, deleting the logs makes room for the report.
        }
        return deleteShipped();
      }
      async function hasNoRecords(): Promise<boolean> {
        await isEmpty().catch(() => {});
        return (await listSpool([recordsDir])).length === 0;
      }
      if (config.edge.gateway !== undefined) await until(hasNoRecords, { withinMs: podFlushDeadlineMs, everyMs: 200 });
      await until(isEmpty, { withinMs: flushDeadlineMs, everyMs: 200 });
    }

    return {
      async report() {
        const files = await list();
        const bytes = bytesOf(files);
        const disk = (await unlessGone(statfs(recordsDir))) ?? (await statfs(layout.spool));
        const freeBytes = disk.bavail * disk.bsize;
        const dropped = droppedRecords(layout, recordsDir);
        const waitingS = Math.round((Date.now() - (files[0]?.rotatedMs ?? Date.now())) / 1000);
        const warnings = [
          ...describeDrops(layout, dropped),
          ...unforwarded.warnings(),
          freeBytes < lowDiskBytes && `The disk that holds ${recordsDir} is full: records are being lost.`,
          waitingS > 60 && ((await describeRefusal(files[0]!)) ?? describeWait(waitingS, deletion.failure())),
          rotation.failure() && `The logs cannot be rotated: ${rotation.failure()}`,
        ];
        return {
          details: {
            spool: {
              files: files.length,
              bytes,
              limit_bytes: limitBytes,
              dropped_records: dropped,
              disk_free_bytes: freeBytes,
            },
          },
          summary: [`${(bytes / 1e6).toFixed(1)} MB of logs on disk, ${dropped} records dropped`],
          warnings: warnings.filter((warning) => typeof warning === 'string'),
        };
      },
      async finish() {
        await stopChores();
        // With the store away, the files stay for the next start.
        if (roles.includes('collector')) await flush().catch(() => {});
      },
      async stop() {
        await stopChores();
        await store.close();
      },
    };
  },
};
