// What `detach` tells of its output: how it differs from the input, and what a renewal takes from here on.
import { dirname } from 'node:path';
import type { Bundle } from '../../../certs/read.ts';
import type { Surroundings } from '../../../infra/host/part.ts';
import { run } from '../../../infra/process/child.ts';
import { shellWord } from '../../../infra/shell.ts';
import { diff } from '../../../infra/tools/catalog.ts';
import { CheckError } from '../../../model/errors.ts';
import { pathOf } from '../../config/attach.ts';
import { fieldsAt, fieldsOf, mapMessages, messagesOf } from '../../config/fields.ts';
import { tlsContextOf } from '../../config/transform/routing.ts';
import type { DetachPlan } from './plan.ts';

/** The lines of the config's inline keys and passwords. They are hidden, since a diff ends up in tickets and chats. */
function inlineSecrets({ team }: DetachPlan): string[] {
  const found = new Set<string>();
  mapMessages([team?.bootstrap, team?.lds?.response], (message) => {
    const { private_key, password, pkcs12, keys } = fieldsOf(message);
    for (const { inline_string, inline_bytes } of messagesOf([private_key, password, pkcs12, keys].flat()))
      for (const line of String(inline_string ?? inline_bytes ?? '').split('\n')) found.add(line.trim());
    return message;
  });
  return [...found].filter((line) => line !== '' && !line.startsWith('-----'));
}

export async function differenceOf(plan: DetachPlan, { toolbox, env }: Surroundings): Promise<string> {
  const [program, secrets] = [await toolbox.ensure(diff), inlineSecrets(plan)];
  let whole = '';
  for (const { path, text, from = '/dev/null' } of plan.files.toReversed()) {
    const args = ['--text', '--unified', '--strip-trailing-cr', '--label', from, '--label', path, from, '-'];
    const { code, stdout, stderr } = await run(program, args, { env, input: text, mayFail: true });
    if (code !== 0 && code !== 1) throw new CheckError(`diff failed: ${stderr}`);
    whole += stdout;
  }
  return secrets.reduce((text, secret) => text.replaceAll(secret, '(hidden)'), whole);
}

/** A sentence for each way in which the config's certificates are loaded. */
export function describeRenewals({ sites, files, team }: DetachPlan, bundles: ReadonlyMap<string, Bundle>): string[] {
  const written = files.map(({ path }) => path);
  const sentences = sites.flatMap(({ socket, offer }) => {
    const common = fieldsAt(tlsContextOf({ transport_socket: socket }), 'common_tls_context');
    const secrets = messagesOf(common.tls_certificate_sds_secret_configs).filter(({ sds_config }) => sds_config);
    if (secrets.length === 0) {
      return (
        'Envoy reads these certificates only when it starts. After each renewal, restart it; a hot restart will do. ' +
        "With certbot, that is a job for --deploy-hook. Envoy's user must be able to read the keys."
      );
    }
    const older = secrets.filter(({ sds_config }) => !written.includes(pathOf(sds_config)!));
    const own = team!.certificatesIn({ tls_certificate_sds_secret_configs: older });
    return offer.certificates.map((name) => {
      const { leaf, chainFile } = bundles.get(name)!;
      if (own.some((one) => one.leaf.fingerprint256 === leaf.fingerprint256))
        return `Envoy loads a renewal of ${name} as it did before.`;
      const [folder, mark] = [shellWord(dirname(chainFile)), '.renewed'];
      return (
        `Envoy loads a renewal of ${name} when a file is moved into its folder, which certbot does not do. After each one, ` +
        `run: cd ${folder} && touch ${mark}.new && mv ${mark}.new ${mark}`
      );
    });
  });
  return [...new Set(sentences)];
}
