// What `status` says about a team's own Envoy.
import { X509Certificate } from 'node:crypto';
import { formatAddress } from '../../../model/address.ts';
import type { Config } from '../../../model/config/index.ts';
import { messageOf } from '../../../model/errors.ts';
import type { AttachedStatus, EdgeCounts } from '../../../model/status.ts';
import { moduleContract } from '../../config/attach.ts';
import type { Admin } from '../admin.ts';
import type { ServedCertificate } from '../certificates.ts';
import { countedIn, countsOf } from '../health.ts';
import { inputsOf } from './build.ts';
import type { AttachedPaths, Attachment } from './folder.ts';
import type { SplitKeeper } from './keeper.ts';

export interface EnvoyStanding {
  readonly state: AttachedStatus['state'];
  readonly problems: string[];
  readonly warnings: string[];
}

type Served = Readonly<Record<string, ServedCertificate>>;

/** Why `attach` would now write something else, if it would. */
function staleness(config: Config, paths: AttachedPaths, attachment: Attachment, served: Served): string | undefined {
  if (attachment.contract !== moduleContract) return 'The release of firstflight has changed';
  try {
    if (inputsOf(config, paths) !== attachment.inputs) return `${paths.file} or ${config.file} has changed`;
  } catch (error) {
    return messageOf(error);
  }
  const shape = ({ keyType, names }: Attachment['certificates'][string]): string =>
    `${keyType} ${names.toSorted().join()}`;
  const [name] =
    Object.entries(attachment.certificates).find(([one, then]) => shape(served[one] ?? then) !== shape(then)) ?? [];
  return name && `Certificate ${name} has another key or other names`;
}

export function envoyStandingOf(
  config: Config,
  paths: AttachedPaths,
  keeper: SplitKeeper,
  served: Served,
): EnvoyStanding {
  const { attachment, sighting } = keeper;
  const broken = (state: EnvoyStanding['state'], problem: string): EnvoyStanding => ({
    state,
    problems: [problem],
    warnings: [],
  });
  if (!attachment || !sighting) {
    return broken('not_attached', `Nothing is attached to ${paths.file} yet. Run: firstflight attach --out FILE`);
  }
  const { out, admin, marks } = attachment;
  const again = `Run firstflight attach --out ${out}, and restart Envoy.`;
  if (!keeper.fits) {
    const change = `The experiment that this up was given is not the one in ${out}, so every client is in control.`;
    return broken(
      'older_config',
      `${change} If attach ran after your last edit, run firstflight reload. Otherwise: ${again}`,
    );
  }
  if (sighting.kind === 'silent') {
    const at = typeof admin === 'string' ? admin : formatAddress(admin);
    return broken(
      'no_answer',
      `Envoy does not answer at ${at} (${sighting.reason}). Start it with the attached config ${out}.`,
    );
  }
  if (sighting.kind === 'plain') {
    return broken(
      'lacks_config',
      `The running Envoy lacks the attached config, so nothing is split or recorded. Restart it with ${out}.`,
    );
  }
  if (sighting.marks.config !== marks.config) {
    const meanwhile = keeper.runsAnother ? ', with another experiment, so every client is in control' : '';
    return broken(
      'older_config',
      `The running Envoy has an older attached config${meanwhile}. Restart it with ${out}.`,
    );
  }
  const stale = staleness(config, paths, attachment, served);
  if (stale === undefined) return { state: 'current', problems: [], warnings: [] };
  return {
    state: 'older_config',
    problems: [],
    warnings: [`${stale} since attach, so Envoy has an older config. ${again}`],
  };
}

/** Of the split listeners, with their other filter chains, and of all the team's clusters. */
export async function countsAt(admin: Admin, { listeners }: Attachment): Promise<EdgeCounts> {
  const prefixes = listeners.map(({ stats }) => stats.replace(/[^\w]/g, '\\$&'));
  const counted = countedIn(
    `^(${[...prefixes, 'listener\\.firstflight_probe_.+\\.'].join('|')})`,
    '^cluster\\.[^.]+\\.',
  );
  return countsOf(await admin.stats(Object.values(counted).join('|')), counted);
}

/** The certificates that are checked and recorded here, and that Envoy does not hold. */
export async function certificatesMissingAt(admin: Admin, served: Served): Promise<string[]> {
  const plain = (serial: string): string => serial.toLowerCase().replace(/^0+/, '');
  const serials = (await admin.call('GET', '/certs')).matchAll(/"serial_number":\s*"(\w+)"/g);
  const held = new Set([...serials].map(([, serial]) => plain(serial!)));
  const isHeld = ({ chainDer }: ServedCertificate): boolean =>
    held.has(plain(new X509Certificate(chainDer[0]!).serialNumber));
  return Object.values(served).flatMap((certificate) => (isHeld(certificate) ? [] : certificate.name));
}
