import type { MonitorConfig } from '../../model/config/monitor.ts';
import { readCertificates } from '../../certs/roots.ts';
import type { MonitorTarget } from '../monitor/check.ts';

/** Those of `monitor.targets`, with their roots read. */
export function configuredTargets({ targets }: MonitorConfig): MonitorTarget[] {
  return targets.map(({ trust, ...target }) => ({
    ...target,
    ca: trust && readCertificates(trust, `the roots for ${target.url}`).join(''),
  }));
}
