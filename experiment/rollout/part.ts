// Keeps this machine's stages like the store's. The edge reads only the local copy, so it outlasts the store.
import type { Config } from '../../model/config/index.ts';
import { messageOf } from '../../model/errors.ts';
import { configuredSplit, describePercents, samePercents } from '../../model/split.ts';
import { connectForRollout } from '../stages/connect.ts';
import { learnClaims } from '../stages/served.ts';
import { currentSplit, decidedStage, decisionFollower, isStageUnknown, pinRanges } from '../stages/split-file.ts';
import { noteConfiguredStage } from '../stages/stages.ts';
import { followStages, syncStages } from '../stages/sync.ts';
import { deliverEvents } from './webhook.ts';
import { repeat } from '../../infra/host/repeat.ts';
import type { Part, PartReport } from '../../infra/host/part.ts';

function reportOf(config: Config, syncFailure: string | undefined, warnings: string[]): PartReport {
  const decided = decidedStage(config);
  const { split } = decisionFollower(config)();
  const configured = configuredSplit(config.experiment).percents;
  const differs = !samePercents(split.percents, configured);
  const isUnknown = isStageUnknown(config);
  const undecided = isUnknown ? 'until the store has said which stage is in force' : 'from the config';
  const origin = decided ? `${decided.cause} by ${decided.actor} at ${decided.time}` : undecided;
  const meanwhile = isUnknown ? 'serves control' : 'keeps its last split';
  if (syncFailure) warnings.push(`The edge ${meanwhile}, since it cannot follow the rollout: ${syncFailure}`);
  return {
    details: {
      rollout: {
        ...split,
        cause: decided?.cause ?? 'config',
        decided_at: decided?.time ?? null,
        config_percents: configured,
        differs_from_config: differs,
        following_store: syncFailure === undefined,
      },
    },
    summary: [
      `${describePercents(split.percents)} (${origin})`,
      ...(decided?.cause === 'rollback' || decided?.cause === 'abort' ? decided.reasons : []),
      ...(differs ? [`This differs from the config, which has ${describePercents(configured)}.`] : []),
    ],
    warnings,
  };
}

export const rolloutPart: Part = {
  name: 'rollout',
  role: 'edge',
  async start({ config, env }) {
    const store = connectForRollout(config, env);
    // Before Envoy starts, so that an edge that joins late begins with the split in force.
    const learn = (): Promise<void> => learnClaims(config, store, currentSplit(config).stage);
    const hasHeard = await syncStages(config, store).then(
      () => true,
      () => false,
    );
    if (hasHeard) await learn().catch(() => {});
    try {
      pinRanges(config);
    } catch {
      // The edge reports a stage that is damaged, and a full disk.
    }
    let isNoted = hasHeard || !isStageUnknown(config);
    if (isNoted) noteConfiguredStage(config);
    const following = repeat(1000, async () => {
      await followStages(config, store, store.stagesTable);
      if (!isNoted) noteConfiguredStage(config);
      isNoted = true;
    });
    const learning = repeat(10_000, learn);
    let webhookProblem: string | undefined;
    const posting = repeat(30_000, async () => void (webhookProblem = await deliverEvents(config, env)));
    return {
      report() {
        const problem = posting.failure() ?? webhookProblem;
        try {
          return reportOf(config, following.failure(), problem ? [problem] : []);
        } catch (error) {
          return { summary: [], warnings: [messageOf(error)] };
        }
      },
      async stop() {
        await Promise.all([following.stop(), learning.stop(), posting.stop()]);
        await store.close();
      },
    };
  },
};
