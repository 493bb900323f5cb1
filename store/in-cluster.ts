import type { PartialConfig } from '../model/config/index.ts';
import { InputError } from '../model/errors.ts';

/** A Gateway's pods never reach an embedded store. It would answer as if there were no visitors, and pass no abort on. */
export function requirePodsStore({ file, edge, store }: PartialConfig): void {
  if (edge?.gateway === undefined || store.url !== undefined) return;
  throw new InputError(
    `${file} has edge.gateway and no store.url, so its store is in the cluster and out of reach`,
    'Run the command in the pod firstflight-web-0, or with the config port-forward.yaml that attach wrote.',
  );
}
