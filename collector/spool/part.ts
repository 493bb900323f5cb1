import { existsSync } from 'node:fs';
import { statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { makePrivateDir, readIfPresent, writeAtomically } from '../../infra/files.ts';
import { backlogSince, deleteShipped, enforceLimit, listSpool, rotate, type SpoolFile } from './files.ts';
import { receiptsFrom } from './receipts.ts';
import { readProgress } from '../progress.ts';
import { recordedEndpoints } from '../../infra/host/endpoints.ts';
import { connectStore } from '../../store/connect.ts';
import { appendEvent } from '../../infra/host/events.ts';
import { repeat } from '../../infra/host/repeat.ts';
import { until } from '../../infra/host/until.ts';
import type { Part } from '../../infra/host/part.ts';

const rotateEveryMs = 60_000;
const largestFileBytes = 64e6;
/** Longer than the edge needs to notice a rotation and flush its buffer. */
const quietMs = 3000;
const flushDeadlineMs = 15_000;
const backlogEveryMs = 5000;
const lowDiskBytes = 16e6;

/** `storeFailure` is why the store could not be asked whether the log has arrived. */
export function describeWait(seconds: number, storeFailure: string | undefined): string {
  const waited = `A log has waited ${seconds} s`;
  return storeFailure === undefined
    ? `${waited} for the collector to deliver it. Look at the collector.`
    : `${waited}, and the store cannot be asked whether it has arrived: ${storeFailure}`;
}

/** It stops after the edge and before the collector, so the edge's last records are in the store when `up` ends. */
export const spoolPart: Part = {
  name: 'spool',
  role: 'edge',
  uses: ({ collector, store, edge }) => [collector.log_limit, collector.queue_logs, store, edge.name],
  async start({ config, layout, env, edgeName, roles }) {
    makePrivateDir(layout.spool);
    const store = connectStore(config, env, 'reader');
    const isDirect = !config.collector.queue_logs && roles.includes('collector');
    const metrics = (): string | undefined => recordedEndpoints(config.data_dir)['collector.metrics'];
    const receipts = isDirect
      ? receiptsFrom(async () => (metrics() ? readProgress(metrics()!) : undefined))
      : undefined;
    const limitBytes = config.collector.log_limit;
    const lossFile = join(layout.root, 'dropped-records');
    let dropped = Number(readIfPresent(lossFile)) || 0;
    let rotatedAt = Date.now();

    const isLive = (file: SpoolFile): boolean => file.rotatedMs === undefined && file.bytes > 0;
    const isRotated = (file: SpoolFile): boolean => file.rotatedMs !== undefined;

    const rotation = repeat(500, async () => {
      const due = Date.now() - rotatedAt >= rotateEveryMs;
      if (due) rotatedAt = Date.now();
      for (const file of (await listSpool(layout)).filter(isLive)) {
        if (due || file.bytes >= Math.min(largestFileBytes, limitBytes / 8)) await rotate(file);
      }
      const before = dropped;
      try {
        for await (const records of enforceLimit(await listSpool(layout), limitBytes)) {
          dropped += records;
          appendEvent(layout, edgeName, 'loss', { cause: 'log_limit', records_at_most: records });
        }
      } finally {
        if (dropped > before) writeAtomically(lossFile, String(dropped));
      }
    });

    async function finishedFiles(): Promise<SpoolFile[]> {
      const files = (await listSpool(layout)).filter(isRotated);
      // Until the edge has opened a new log, it may still write to the newest old one.
      const inUse = existsSync(layout.edgeLog)
        ? undefined
        : files.findLast(({ path }) => /edge-\d+\.jsonl$/.test(path));
      return files.filter((file) => file !== inUse);
    }

    const deletion = repeat(1000, async () => {
      const isQuiet = (file: SpoolFile): boolean => Date.now() - Math.max(file.modifiedMs, file.rotatedMs!) >= quietMs;
      await deleteShipped((await finishedFiles()).filter(isQuiet), edgeName, store, receipts);
    });

    // Heartbeats have a log of their own, and overtake a backlog. This goes with them, so that the edge does not pass for fresh.
    const warning = repeat(backlogEveryMs, async () => {
      // While the store cannot be asked, the logs may have been delivered, and the queue keeps heartbeats in their place.
      if (!isDirect && deletion.failure()) return;
      const since_ms = backlogSince(await finishedFiles(), Date.now());
      if (since_ms !== undefined) appendEvent(layout, edgeName, 'backlog', { since_ms });
    });

    const stopChores = (): Promise<unknown> => Promise.all([rotation.stop(), deletion.stop(), warning.stop()]);

    /** Only once the edge has stopped: an Envoy that still serves would write on into a deleted file. */
    async function flush(): Promise<void> {
      for (const file of (await listSpool(layout)).filter(isLive)) await rotate(file);
      const isEmpty = async (): Promise<boolean> => {
        const files = (await listSpool(layout)).filter(isRotated);
        await deleteShipped(files, edgeName, store, receipts);
        return files.length === 0;
      };
      await until(isEmpty, { withinMs: flushDeadlineMs, everyMs: 200 });
    }

    return {
      async report() {
        const files = await listSpool(layout);
        const bytes = files.reduce((sum, file) => sum + file.bytes, 0);
        const disk = await statfs(layout.spool);
        const freeBytes = disk.bavail * disk.bsize;
        const waitingS = Math.round((Date.now() - (files[0]?.rotatedMs ?? Date.now())) / 1000);
        const warnings = [
          dropped > 0 &&
            `Up to ${dropped} records were dropped at collector.log_limit. Delete ${lossFile} and restart to clear this.`,
          freeBytes < lowDiskBytes && `The disk that holds ${layout.root} is full: records are being lost.`,
          waitingS > 60 && describeWait(waitingS, deletion.failure()),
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
          summary: [
            `${(bytes / 1e6).toFixed(1)} MB of logs on disk, ${dropped > 0 ? 'up to ' : ''}${dropped} records dropped`,
          ],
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
