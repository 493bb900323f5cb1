// Checks control against a team's own filter chains. If it differs from them, every visitor gets the change at once.
import { inspectEach, namesInUse } from '../../../certs/check-config.ts';
import { locate } from '../../../certs/locate.ts';
import { describeProblem } from '../../../certs/problem.ts';
import { describeTrust, isLessTrusted } from '../../../certs/trust.ts';
import type { Config } from '../../../model/config/index.ts';
import { InputError } from '../../../model/errors.ts';
import { controlArm } from '../../../model/record.ts';
import type { Environment } from '../../../model/secret.ts';
import type { SplitListener } from '../../config/transform/bootstrap.ts';

/**
 * The chain files of the certificates that no arm uses. One whose files are gone is skipped: Envoy cannot be serving
 * it.
 */
export function formerCertificates(config: Config): Record<string, string> {
  const used = namesInUse(config);
  const located = Object.entries(config.certificates).flatMap(([name, source]): [string, string][] => {
    try {
      return used.includes(name) ? [] : [[name, locate(source).chain]];
    } catch {
      return [];
    }
  });
  return Object.fromEntries(located);
}

/** Refuses a control that adds an unfit certificate. Gives a warning for each way in which it differs from a chain. */
export function checkControl(config: Config, env: Environment, split: readonly SplitListener[]): string[] {
  const changed = split.flatMap(({ sites }) => sites).filter(({ changesControl }) => changesControl);
  const names = changed.flatMap(({ today, offers }) => [...today, ...offers[controlArm]!.certificates]);
  const inspections = inspectEach(config, [...new Set(names)], env, new Date());
  return changed.map(({ original: { place }, names, today, offers }) => {
    const { certificates } = offers[controlArm]!;
    for (const name of certificates.filter((one) => !today.includes(one))) {
      const { bundle, problems } = inspections.get(name)!;
      const isWorse = today
        .flatMap((one) => inspections.get(one)!.bundle ?? [])
        .some((one) => isLessTrusted(bundle!, one));
      const [fault] = [
        ...problems.filter(({ severity }) => severity !== 'warning').map(describeProblem),
        ...(isWorse ? [`it is ${describeTrust(bundle!)}, and less trusted than what is served today.`] : []),
      ];
      if (fault === undefined) continue;
      throw new InputError(
        `${place}: control would give every visitor the certificate ${name}, and ${fault}`,
        `Replace it, or take it out of experiment.arms.control in ${config.file}.`,
      );
    }
    const settings = config.experiment.arms[controlArm]!.tls ? ' with TLS settings of its own' : '';
    return (
      `${place} serves ${names.join(', ')} with ${today.join(' and ')}, and control with ${certificates.join(' and ')}${settings}. ` +
      "Visitors get control as soon as Envoy runs this config. While firstflight's state is missing, they get your own chain."
    );
  });
}
