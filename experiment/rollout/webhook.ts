// Messages wait in a folder until the webhook takes them, so that neither its outage nor our crash loses one.
import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { unescape } from 'node:querystring';
import { writeAtomically } from '../../infra/files.ts';
import { tryLock } from '../../infra/process/lock.ts';
import type { Config } from '../../model/config/index.ts';
import { codeOf, InputError } from '../../model/errors.ts';
import { layoutOf } from '../../model/layout.ts';
import { type Environment, Secret, secretFromEnvironment } from '../../model/secret.ts';
import { describePercents, type Split, type Stage, type StageCause } from '../../model/split.ts';
import { printable } from '../../model/text.ts';
import { currentSplit, type RolloutHome } from '../stages/split-file.ts';
import { actor } from '../stages/stages.ts';

type WebhookHome = Pick<Config, 'data_dir' | 'hostname' | 'rollout'>;

export interface RolloutEvent extends Split {
  readonly event: StageCause | 'hold' | 'complete';
  readonly time: string;
  readonly actor: string;
  readonly verdict: string | null;
  readonly reasons: readonly string[];
}

const headlines: Record<RolloutEvent['event'], string> = {
  config: 'Started at',
  set: 'Set to',
  advance: 'Advanced to',
  rollback: 'Rolled back to',
  abort: 'Aborted, now at',
  served: 'Serving other certificates at',
  hold: 'Holding at',
  complete: 'Complete at',
};

const keptMs = 86_400_000;
const mostReasons = 6;

export function eventOf({ cause, experiment, stage, percents, time, actor, verdict, reasons }: Stage): RolloutEvent {
  return { event: cause, experiment, stage, percents, time, actor, verdict, reasons };
}

/** An event that leaves the split as it is. */
export function eventNow(
  config: RolloutHome,
  event: 'hold' | 'complete',
  verdict: string | null,
  reasons: readonly string[],
): RolloutEvent {
  return { event, ...currentSplit(config), time: new Date().toISOString(), actor: actor(), verdict, reasons };
}

export function eventLines({ event, percents, reasons }: RolloutEvent): string[] {
  const more = reasons.length > mostReasons ? [`${reasons.length - mostReasons} more reasons.`] : [];
  const points = [...reasons.slice(0, mostReasons), ...more].map((reason) => `• ${printable(reason)}`);
  return [`${headlines[event]} ${describePercents(percents)}.`, ...points];
}

/** The JSON to post. Slack shows `text`, which is escaped: reasons quote clients, and `<…>` is a link or a mention. */
function webhookBody(site: string, event: RolloutEvent): object {
  const plain = `${site}, ${event.experiment}: ${eventLines(event).join('\n')}`;
  const text = plain.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  return { text, firstflight: { hostname: site, ...event } };
}

/** The webhook's address, as a secret: Slack's is its password, so no message may repeat it. */
export function webhookUrl({ rollout: { webhook } }: WebhookHome, env: Environment): Secret | undefined {
  if (!webhook?.url_env) return webhook?.url ? new Secret(webhook.url) : undefined;
  const url = secretFromEnvironment(env, webhook.url_env, 'rollout.webhook.url_env');
  if (!/^https?:$/.test(URL.parse(url.reveal())?.protocol ?? '')) {
    throw new InputError(
      `${webhook.url_env}, which rollout.webhook.url_env names, must hold an http:// or https:// URL`,
    );
  }
  return url;
}

const outboxOf = (config: WebhookHome): string => join(layoutOf(config.data_dir).rollout, 'outbox');

let sequence = 0;

export function queueEvent(config: WebhookHome, event: RolloutEvent): void {
  if (!config.rollout.webhook) return;
  const name = `${Date.now()}-${String(sequence++).padStart(6, '0')}-${randomBytes(3).toString('hex')}.json`;
  writeAtomically(join(outboxOf(config), name), JSON.stringify(webhookBody(config.hostname, event)));
}

function queued(outbox: string): string[] {
  return existsSync(outbox)
    ? readdirSync(outbox)
        .filter((name) => name.endsWith('.json'))
        .sort()
    : [];
}

/** The answer's status, or why there was none. */
async function post(secret: Secret, body: string): Promise<number | string> {
  const url = new URL(secret.reveal());
  const headers: Record<string, string> = { 'content-type': 'application/json' };
  if (url.username || url.password) {
    // fetch refuses a login inside the address.
    const login = `${unescape(url.username)}:${unescape(url.password)}`;
    headers.authorization = `Basic ${Buffer.from(login).toString('base64')}`;
    url.username = url.password = '';
  }
  try {
    const signal = AbortSignal.timeout(5000);
    const response = await fetch(url, { method: 'POST', headers, body, redirect: 'manual', signal });
    await response.body?.cancel();
    return response.status;
  } catch (error) {
    return codeOf((error as Error).cause) ?? 'no answer';
  }
}

/** Posts what is queued, oldest first. Gives what went wrong, if anything did. */
export async function deliverEvents(config: WebhookHome, env: Environment): Promise<string | undefined> {
  const outbox = outboxOf(config);
  const url = queued(outbox).length > 0 ? webhookUrl(config, env) : undefined;
  const lock = url && (await tryLock(join(outbox, 'lock'), 6000));
  if (!url || !lock) return undefined;
  try {
    let problem;
    for (const name of queued(outbox)) {
      const file = join(outbox, name);
      const status = await post(url, readFileSync(file, 'utf8'));
      const isTaken = typeof status === 'number' && status < 300;
      const mayPass = typeof status === 'string' || status >= 500 || status === 408 || status === 429;
      if (mayPass && Date.now() - parseInt(name) < keptMs) {
        return `The webhook did not take a message (${status}). It stays queued, and is tried again for a day.`;
      }
      if (!isTaken) problem = `The webhook refused a message (${status}), which is dropped. Check rollout.webhook.`;
      rmSync(file);
    }
    return problem;
  } finally {
    lock.release();
  }
}
