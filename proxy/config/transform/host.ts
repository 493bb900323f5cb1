import type { Message } from '../model.ts';

/** A certificate that a filter chain serves before the experiment is added. */
export interface PresentCertificate {
  /** Its name under `certificates`, if it is listed there. */
  readonly certificate: string | undefined;
  readonly names: readonly string[];
  /** The entry of `tls_certificate_sds_secret_configs` that refers to it. */
  readonly secret: Message;
  /** The secret is a converted copy, and not the chain's own files. */
  readonly isCopy?: boolean;
}

/** Why one filter chain cannot be split. The message completes "it is left alone, since …". */
export class ChainObstacle extends Error {}

/** What the transformation must be told about the config that it adds the experiment to. */
export interface Host {
  /**
   * Whether firstflight wrote the config. If so, every connection belongs to the experiment, whatever its SNI. In a
   * team's config only `hostname` and `aliases` do, and whatever is added has `firstflight` in its name.
   */
  readonly owned: boolean;
  /** The certificates of a `common_tls_context`. Throws a ChainObstacle if they cannot be determined. */
  certificatesIn(context: Message): PresentCertificate[];
  /** The fields of `tls_params` that an arm replaces. */
  tlsParamsOf(arm: string): Message;
  /** The fields of the TLS context that an arm replaces. */
  contextOf(arm: string): Message;
}
