import { z } from 'zod';
import { duration, httpUrl, name, percent, scalar, variableName } from './fields.ts';

/** `strict` asks every stage for the full margins. `risk` asks a small one only about harm that matters at its size. */
export const paces = ['risk', 'strict'] as const;
export type PaceName = (typeof paces)[number];

/** Under `risk`, the split goes past this only on the full margins. It is also where the arms are told apart soonest. */
export const measuringPercent = 50;

const clients = scalar('a whole number of clients', (text) => (/^\d{1,12}$/.test(text) ? Number(text) : undefined));

/** A bare percent, or a percent with minimums of its own. */
const stepSchema = z.preprocess(
  (step) => (typeof step === 'object' && step !== null ? step : { percent: step }),
  z.strictObject({
    percent: percent.describe("The arm's share in this stage."),
    min_time: duration.optional().describe('The least time in this stage. (default: `rollout.min_time`)'),
    min_clients: clients
      .optional()
      .describe('The least number of clients in this stage. (default: `rollout.min_clients`)'),
  }),
);

export const rolloutSchema = z
  .strictObject({
    arm: name.optional().describe('The arm to move. (default: the only arm besides control, else `treatment`)'),
    pace: z
      .enum(paces)
      .default('risk')
      .describe(
        '`strict` asks every stage to meet the full margins. `risk` asks a small stage only about harm that matters at its size.',
      ),
    guard: z.boolean().default(true).describe('Have `up` roll back on harm, also without `rollout auto`.'),
    guard_interval: duration
      .refine((ms) => ms >= 1000 && ms <= 60_000, 'must be between 1s and 1m')
      .optional()
      .describe(
        'How often the guard checks, from `1s` to `1m`. Longer costs the store less, and delays a rollback. (default: `10s`, or `interval` if shorter)',
      ),
    stages: z
      .array(stepSchema)
      .min(1, 'must list at least one percent')
      .prefault([1, 5, 25, 50, 95])
      .describe(
        'Rising percents, each bare or with the keys below. Ending at 95 leaves a control group to compare later renewals with.',
      ),
    min_time: duration
      .prefault('1h')
      .describe('The least time in each stage. Make one stage last a day if some clients come only at night.'),
    min_clients: clients
      .optional()
      .describe(
        'The least number of clients in the moving arm, in each stage below 100%. (default: 20, or 100 with `pace: strict`)',
      ),
    interval: duration
      .refine((ms) => ms >= 1000 && ms <= 3_600_000, 'must be between 1s and 1h')
      .prefault('1m')
      .describe('How often `rollout auto` checks, from `1s` to `1h`.'),
    webhook: z
      .strictObject({
        url: httpUrl.optional().describe('Where changes of the split are posted.'),
        url_env: variableName.optional().describe('The variable that holds that URL instead.'),
      })
      .optional(),
  })
  .superRefine(({ stages, pace, webhook }, context) => {
    if (pace === 'risk' && (stages[0]?.percent ?? 0) > measuringPercent) {
      const message = `must be at most ${measuringPercent} with pace: risk, since the first stage is taken without evidence; add a smaller one before it, or set rollout.pace: strict`;
      context.addIssue({ code: 'custom', path: ['stages', 0], message });
    }
    stages.forEach((step, index) => {
      const before = stages[index - 1]?.percent ?? 0;
      if (step.percent > before) return;
      const message = `must be above ${before}, since stages only rise; found ${step.percent}`;
      context.addIssue({ code: 'custom', path: ['stages', index], message });
    });
    if (webhook && (webhook.url === undefined) === (webhook.url_env === undefined)) {
      context.addIssue({ code: 'custom', path: ['webhook'], message: 'needs exactly one of url and url_env' });
    }
  })
  .transform((plan) => ({
    ...plan,
    // `risk` has a lower minimum: 100 clients in a 1% stage take 10,000 visitors, several times what its evidence
    // needs.
    min_clients: plan.min_clients ?? (plan.pace === 'risk' ? 20 : 100),
    guard_interval: plan.guard_interval ?? Math.min(10_000, plan.interval),
  }));

export type RolloutSettings = z.output<typeof rolloutSchema>;
