// Judges each of a site's certificates on its own.
import type { X509Certificate } from 'node:crypto';
import { describeObjection, keyObjections } from '../../certs/browsers.ts';
import { keyTypeOf } from '../../certs/key-types.ts';
import { shortName } from '../../certs/path.ts';
import { judgeServed } from '../../certs/served.ts';
import { type Address, formatAddress } from '../../model/address.ts';
import { type KeyKind, keyKinds, type MonitorConfig } from '../../model/config/monitor.ts';
import type { Validity } from '../../model/status.ts';
import { expiryLevel, timeLeft } from './expiry.ts';
import { type CompletedHandshake, type Handshake, shakeHands } from './handshake.ts';

export interface MonitorTarget {
  readonly url: string;
  /** Dialled instead of the URL's host. */
  readonly address?: Address | undefined;
  /** Roots to trust besides the usual ones, in PEM. */
  readonly ca?: string | undefined;
  readonly arm?: string | undefined;
  /** The kinds of key that must be served. Any other may be absent, as long as one is served. */
  readonly expect?: readonly KeyKind[] | undefined;
}

export interface ChainEntry {
  readonly subject: string;
  readonly issuer: string;
  readonly key_type: string;
  readonly not_before: string;
  readonly not_after: string;
  readonly sha256: string;
  readonly bytes: number;
}

export interface ServedChain {
  /** As sent, leaf first. */
  readonly chain: readonly ChainEntry[];
  readonly key_type: string;
  /** On the path that browsers use. It may be the root, which `chain` does not have. */
  readonly first_to_expire: Validity;
  /** When that one expires. */
  readonly earliest_expiry: string;
  readonly tls_version: string | null;
  readonly cipher: string;
  readonly key_exchange: string | null;
  readonly tls_us: number;
}

export interface CertificateCheck {
  readonly key: KeyKind;
  readonly result: 'ok' | 'failed' | 'not_offered';
  readonly problem: string | null;
  readonly warning: string | null;
  readonly duration_us: number;
  /** Null if no handshake completed. */
  readonly served: ServedChain | null;
}

export interface TargetCheck {
  /** The URL's origin. */
  readonly target: string;
  readonly arm: string | null;
  readonly address: string | null;
  readonly time: string;
  readonly ok: boolean;
  readonly problems: readonly string[];
  readonly checks: readonly CertificateCheck[];
}

type Settings = Pick<MonitorConfig, 'timeout' | 'min_validity'>;
/** What a chain is checked against. */
interface Requirements {
  readonly hostname: string;
  readonly ca: string;
  readonly minValidityMs: number;
  /** Whether the site has another certificate for a browser that cannot use this one's key. */
  readonly hasFallback: boolean;
}
type Judgement = Omit<CertificateCheck, 'key' | 'duration_us'>;

/** Makes text that the server chose safe for a terminal. */
const safe = (text: string, length: number): string => text.replace(/\p{C}/gu, '\ufffd').slice(0, length);
const printable = (name: string): string => safe(shortName(name), 100);

function entryOf(certificate: X509Certificate): ChainEntry {
  return {
    subject: printable(certificate.subject),
    issuer: printable(certificate.issuer),
    key_type: keyTypeOf(certificate.publicKey),
    not_before: new Date(certificate.validFrom).toISOString(),
    not_after: new Date(certificate.validTo).toISOString(),
    sha256: certificate.fingerprint256.replaceAll(':', '').toLowerCase(),
    bytes: certificate.raw.length,
  };
}

function judgeChain(
  handshake: CompletedHandshake,
  { hostname, ca, minValidityMs, hasFallback }: Requirements,
): Judgement {
  const chain = handshake.chain.map(entryOf);
  const { problem: refusal, lapsed, firstToExpire } = judgeServed(handshake, hostname, ca, new Date());
  const first = { ...firstToExpire, subject: safe(firstToExpire.subject, 100) };
  const leftMs = Date.parse(first.not_after) - Date.now();
  const expiring = `${first.subject} expires in ${timeLeft(leftMs)}, at ${first.not_after}`;
  const [unusable] = keyObjections(chain[0]!.key_type).map(describeObjection);
  let problem = refusal ? safe(refusal, 300) : hasFallback ? null : (unusable ?? null);
  if (leftMs < minValidityMs) problem ??= `${expiring}, which is within monitor.min_validity`;
  const [needless] = lapsed.map(({ subject }) => `${printable(subject)} is out of date; browsers do without it`);
  const isNear = expiryLevel(first, chain[0]!, Date.now()) !== 'good';
  return {
    result: problem ? 'failed' : 'ok',
    problem,
    warning: problem ? null : isNear ? expiring : (unusable ?? needless ?? null),
    served: {
      chain,
      key_type: chain[0]!.key_type,
      first_to_expire: first,
      earliest_expiry: first.not_after,
      tls_version: handshake.version ?? null,
      cipher: handshake.cipher,
      key_exchange: handshake.group ?? null,
      tls_us: Math.round(handshake.tlsMs * 1000),
    },
  };
}

function judge(handshake: Handshake, mayBeAbsent: boolean, requirements: Requirements): Judgement {
  const failed = (problem: string): Judgement => ({ result: 'failed', problem, warning: null, served: null });
  if (handshake.kind === 'broken') return failed(handshake.reason);
  if (handshake.kind === 'completed') {
    try {
      return judgeChain(handshake, requirements);
    } catch {
      return failed('the chain holds a key or a date that cannot be read');
    }
  }
  if (mayBeAbsent) return { result: 'not_offered', problem: null, warning: null, served: null };
  return failed(`it is not served: ${handshake.reason}`);
}

/** One RSA-only and one ECDSA-only handshake. Whatever the server does is a result, not an exception. */
export async function checkTarget(target: MonitorTarget, settings: Settings, stop?: AbortSignal): Promise<TargetCheck> {
  const url = new URL(target.url);
  const hostname = url.hostname.replace(/^\[|\]$|\.$/g, '');
  // Browsers know the names under localhost, and many resolvers do not.
  const host = hostname.endsWith('.localhost') ? 'localhost' : hostname;
  const address = target.address ?? { host, port: Number(url.port || 443) };
  const attempts = [];
  // One after the other, so that neither's time includes the other's work.
  for (const key of keyKinds) {
    const started = performance.now();
    const deadline = new AbortController();
    const abort = (): void => deadline.abort();
    const timer = setTimeout(abort, stop?.aborted ? 0 : settings.timeout);
    stop?.addEventListener('abort', abort);
    const handshake = await shakeHands({ address, hostname, key, signal: deadline.signal });
    stop?.removeEventListener('abort', abort);
    clearTimeout(timer);
    attempts.push({ key, handshake, duration_us: Math.round((performance.now() - started) * 1000) });
  }
  const completed = attempts.filter(({ handshake }) => handshake.kind === 'completed').length;
  const requirements = {
    hostname,
    ca: target.ca ?? '',
    minValidityMs: settings.min_validity,
    hasFallback: completed > 1,
  };
  const checks = attempts.map(({ key, handshake, duration_us }) => ({
    key,
    ...judge(handshake, completed > 0 && !target.expect?.includes(key), requirements),
    duration_us,
  }));
  const place = {
    target: url.origin,
    arm: target.arm ?? null,
    address: target.address ? formatAddress(address) : null,
  };
  const problems = checks.flatMap(({ key, problem }) =>
    problem ? [`the ${key.toUpperCase()} certificate of ${nameOf(place)}: ${problem}`] : [],
  );
  return { ...place, time: new Date().toISOString(), ok: problems.length === 0, problems, checks };
}

function nameOf({ target, arm, address }: Pick<TargetCheck, 'target' | 'arm' | 'address'>): string {
  return arm ? `${target} (${arm})` : address ? `${target} at ${address}` : target;
}

/** The checks as lines for a terminal. */
export function describeChecks(result: TargetCheck): string[] {
  const lines = result.checks.map(({ key, result, problem, warning, served }) => {
    const facts = served && [
      served.key_type,
      `chain of ${served.chain.length} until ${served.earliest_expiry.slice(0, 10)}`,
      `TLS ${served.tls_version}`,
      ...(served.key_exchange ? [served.key_exchange] : []),
    ];
    const verdict = problem ? `FAILED: ${problem}` : warning ? `warning: ${warning}` : result.replace('_', ' ');
    return `  ${key.toUpperCase().padEnd(5)}  ${verdict}${facts ? ` (${facts.join(', ')})` : ''}`;
  });
  return [`Certificates of ${nameOf(result)}`, ...lines];
}
