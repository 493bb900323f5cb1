// A sidecar's view of its pod's Envoy, through the admin interface. Serving, recording and aborts do not depend on it.
import { X509Certificate } from 'node:crypto';
import { existsSync } from 'node:fs';
import { keyTypeOf, servedAlgorithm } from '../../../certs/key-types.ts';
import { namesOf } from '../../../certs/path.ts';
import type { Bundle } from '../../../certs/read.ts';
import type { PartContext } from '../../../infra/host/part.ts';
import type { Config } from '../../../model/config/index.ts';
import { CheckError, messageOf } from '../../../model/errors.ts';
import { sharedDirOf } from '../../../model/layout.ts';
import { fieldsAt } from '../../config/fields.ts';
import { addedCertificates, controlsOf, gatewayModel, loaderOf } from '../../config/gateway/model.ts';
import { type DumpedListener, PatchProblem, verifyPatch } from '../../config/gateway/verify.ts';
import type { Message } from '../../config/model.ts';
import { secretOfCertificate } from '../../config/tls.ts';
import { describeTls } from '../attached/build.ts';
import { type Attachment, readAttachment, saveAttachment } from '../folder.ts';
import { putFile } from '../swap.ts';

/** Envoy Gateway's bootstrap has it here. */
const adminUrl = 'http://127.0.0.1:19000';

async function ask<Answer>(path: string): Promise<Answer> {
  try {
    const response = await fetch(`${adminUrl}/${path}`, { signal: AbortSignal.timeout(5000) });
    return (await response.json()) as Answer;
  } catch (error) {
    throw new CheckError(`Envoy's admin interface does not answer at ${adminUrl}: ${messageOf(error)}`);
  }
}

const dump = async <Entry>(resource: string): Promise<Entry[]> =>
  (await ask<{ configs?: Entry[] }>(`config_dump?resource=${resource}`)).configs ?? [];

/** Whether the pod's first container has made the shared folder. Elsewhere there is no Envoy to work beside. */
export const isInPod = (config: Config): boolean => existsSync(gatewayModel(config, sharedDirOf(config)).module);

/** What the pod knows before it has seen Envoy. It is enough to hand Envoy the certificates. */
function firstAttachment({ config, edgeName }: PartContext): Attachment {
  const model = gatewayModel(config, sharedDirOf(config));
  const common = { configFile: config.file, out: '', canMoveControl: false, tls: {}, listeners: [] };
  return {
    ...common,
    model: { ...model, edgeName },
    mark: loaderOf(model).mark,
    copied: addedCertificates(model),
    patch: { state: 'unchecked' },
  };
}

/** Why a certificate does not have the key that the patch was written for, if it does not. */
export function wrongAlgorithm(
  { certificates }: Config,
  name: string,
  { keyType }: Pick<Bundle, 'keyType'>,
): string | undefined {
  const { secret, algorithm } = certificates[name]!;
  if (algorithm === undefined || servedAlgorithm(keyType) === algorithm) return undefined;
  return `The Secret ${secret} has an ${keyType} key, and certificates.${name}.algorithm is ${algorithm}. Correct one of them; the config takes attach.`;
}

/**
 * Compares Envoy's listeners with the config, and notes the result in the attachment. It also saves control's chains:
 * their Secrets may be in a namespace that the pod cannot mount, and Envoy has them anyway.
 */
export async function checkPatch(context: PartContext): Promise<void> {
  const { config } = context;
  if (!isInPod(config)) return;
  const first = firstAttachment(context);
  const { model } = first;
  if (!readAttachment(model.dir)) saveAttachment(model.dir, first);
  const { version, state } = await ask<{ version: string; state: string }>('server_info');
  // Its listeners are not all there while it starts, and may be going while it drains.
  if (state !== 'LIVE') return;
  const [listeners, secrets] = await Promise.all([
    dump<DumpedListener>('dynamic_listeners'),
    dump<Message>('dynamic_active_secrets'),
  ]);
  const chains = new Map(
    secrets.flatMap(({ name, secret }) => {
      const { inline_bytes } = fieldsAt(secret, 'tls_certificate', 'certificate_chain');
      return inline_bytes === undefined
        ? []
        : [[name, Buffer.from(String(inline_bytes), 'base64').toString()] as const];
    }),
  );
  const namesIn = (secret: string): string[] =>
    chains.has(secret) ? namesOf(new X509Certificate(chains.get(secret)!)) : [];
  try {
    for (const name of controlsOf(model)) {
      const { secret, chain } = config.certificates[name]!;
      const pem = chains.get(secret!);
      if (pem === undefined) continue;
      putFile(chain, pem);
      const wrong = wrongAlgorithm(config, name, { keyType: keyTypeOf(new X509Certificate(pem).publicKey) });
      if (wrong) throw new PatchProblem(wrong);
    }
    const envoyMinor = Number(/\/1\.(\d+)\./.exec(version)?.[1] ?? model.envoyMinor);
    const { split, offers } = verifyPatch(config, { ...model, envoyMinor }, listeners, namesIn);
    const loaded = first.copied.filter((name) => chains.has(secretOfCertificate(name)));
    saveAttachment(model.dir, { ...first, tls: describeTls(split), patch: { state: 'applied', offers, loaded } });
  } catch (error) {
    if (!(error instanceof PatchProblem)) throw error;
    saveAttachment(model.dir, { ...first, patch: { state: 'faulty', problem: error.message } });
  }
}
