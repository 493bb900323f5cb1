// Converts the config, a plan and its visits into what the monitor takes.
import { X509Certificate } from 'node:crypto';
import type { PartialConfig } from '../../model/config/index.ts';
import type { MonitorConfig } from '../../model/config/monitor.ts';
import { UserError } from '../../model/errors.ts';
import { failedStepOf } from '../../model/visit.ts';
import type { MonitorTarget } from '../monitor/check.ts';
import type { MonitoredVisit } from '../monitor/visit-metrics.ts';
import type { Plan } from './plan.ts';
import { readCertificates } from '../../certs/roots.ts';
import type { VisitResult } from './prober.ts';

const kinds: Record<string, 'rsa' | 'ecdsa' | undefined> = { rsa: 'rsa', ec: 'ecdsa' };

/** The kinds of key that the config gives an arm, as far as this machine has the files. */
function keysOf(arm: string, { experiment, certificates }: PartialConfig): ('rsa' | 'ecdsa')[] | undefined {
  try {
    return experiment?.arms[arm]?.certificates.flatMap((name) => {
      const leaf = certificates?.[name] && readCertificates(certificates[name].chain, 'the chain')[0];
      return (leaf && kinds[new X509Certificate(leaf).publicKey.asymmetricKeyType ?? '']) || [];
    });
  } catch (error) {
    if (error instanceof UserError) return undefined;
    throw error;
  }
}

/** The targets of `monitor.targets`, with their roots read. */
export function configuredTargets({ targets }: MonitorConfig): MonitorTarget[] {
  return targets.map(({ trust, ...target }) => ({
    ...target,
    ca: trust && readCertificates(trust, `the roots for ${target.url}`).join(''),
  }));
}

/** The plan's own site as targets of certificate checks, one for each arm. */
export function monitorTargets({ target, entrances, roots }: Plan, config: PartialConfig): MonitorTarget[] {
  const ca = roots.length > 0 ? roots.join('') : undefined;
  const url = new URL(target).origin;
  return entrances.map(({ arm, address }) => ({
    url,
    ca,
    arm,
    address,
    expect: arm ? keysOf(arm, config) : undefined,
  }));
}

export function monitoredVisit(visit: VisitResult, { target }: Plan): MonitoredVisit {
  return {
    target: new URL(target).origin,
    journey: visit.journey,
    browser: visit.browser,
    network: visit.network ?? 'real',
    device: visit.device,
    arm: visit.arm ?? undefined,
    ok: visit.error === undefined,
    failedStep: failedStepOf(visit.steps),
    retried: visit.retried,
    durationMs: visit.durationMs,
    pages: visit.pages.map((page) => ({
      tlsUs: page.tls_us,
      loadUs: page.load_us,
      // If the edge does not report it, only a first handshake is known to be full: a site may refuse to resume.
      resumed: page.resumed ?? (page.intended_resumed === false ? false : undefined),
    })),
  };
}
