// A certificate check as records and as metrics. An agent and the web app both make their metrics of the records.
import { randomUUID } from 'node:crypto';
import type { CheckRecord } from '../delivery/check-record.ts';
import type { ChainEntry, TargetCheck } from './check.ts';
import { type Labels, type Sample, sample } from './scrape.ts';

export function checkRecordsOf({ time, target, arm, address, checks }: TargetCheck, region: string): CheckRecord[] {
  // An arm's port may be picked anew at each start, which would begin a new series.
  const place = { time_ms: Date.parse(time), region, target, arm, address: arm ? null : address };
  return checks.map(({ served, ...check }) => ({
    check_id: randomUUID(),
    ...place,
    ...check,
    ...(served && {
      tls_us: served.tls_us,
      tls_version: served.tls_version,
      cipher: served.cipher,
      key_exchange: served.key_exchange,
      key_type: served.key_type,
      chain: JSON.stringify(served.chain),
      expiring_subject: served.first_to_expire.subject,
      valid_from_ms: Date.parse(served.first_to_expire.not_before),
      expires_ms: Date.parse(served.first_to_expire.not_after),
    }),
  }));
}

/** The chain of a stored check, or none if it is malformed: an agent wrote this JSON, so it may be anything. */
export function chainOf({ chain }: CheckRecord): ChainEntry[] {
  try {
    return (JSON.parse(chain ?? '[]') as ChainEntry[]).filter(({ bytes }) => Number.isFinite(bytes));
  } catch {
    return [];
  }
}

export function expirySamples(labels: Labels, validFromMs: number, expiresMs: number): Sample[] {
  return [
    sample('probe_ssl_earliest_cert_expiry', labels, expiresMs / 1000),
    sample('firstflight_certificate_lifetime_seconds', labels, (expiresMs - validFromMs) / 1000),
  ];
}

function checkLabels({ region, target, arm, address, key }: CheckRecord): Labels {
  return { region, target, arm, address, key };
}

function samplesOf(check: CheckRecord): Sample[] {
  const { result, duration_us, key_type, key_exchange, tls_version, cipher, tls_us } = check;
  const [labels, chain] = [checkLabels(check), chainOf(check)];
  // A site with one certificate is not failing, so the other kind has no probe_success.
  if (result === 'not_offered') return [sample('firstflight_certificate_offered', labels, false)];
  const outcome = [
    sample('probe_success', { ...labels, probe: 'certificate' }, result === 'ok'),
    sample('probe_duration_seconds', { ...labels, probe: 'certificate' }, duration_us / 1e6),
  ];
  if (chain.length === 0) return outcome;
  const chainBytes = chain.reduce((sum, { bytes }) => sum + bytes, 0);
  return [
    ...outcome,
    ...expirySamples(labels, check.valid_from_ms ?? NaN, check.expires_ms ?? NaN),
    sample('probe_ssl_last_chain_info', { ...labels, fingerprint_sha256: chain[0]?.sha256 }, 1),
    sample('probe_tls_version_info', { ...labels, version: tls_version && `TLS ${tls_version}` }, 1),
    sample('probe_tls_cipher_info', { ...labels, cipher }, 1),
    sample('firstflight_certificate_offered', labels, true),
    sample('firstflight_certificate_info', { ...labels, key_type, key_exchange }, 1),
    sample('firstflight_certificate_chain_bytes', labels, chainBytes),
    sample('firstflight_certificate_handshake_seconds', labels, tls_us && tls_us / 1e6),
  ];
}

/**
 * Keeps the worst of the checks that share their labels, as from two entries for one site or two agents in one region.
 */
export function worstChecks(checks: readonly CheckRecord[]): CheckRecord[] {
  const worstFirst = checks.toSorted(
    (a, b) =>
      Number(b.result === 'failed') - Number(a.result === 'failed') || (a.expires_ms ?? 0) - (b.expires_ms ?? 0),
  );
  const alike = Map.groupBy(worstFirst, (check) => JSON.stringify(checkLabels(check)));
  return checks.filter((check) => alike.get(JSON.stringify(checkLabels(check)))![0] === check);
}

export const certificateSamples = (checks: readonly CheckRecord[]): Sample[] => worstChecks(checks).flatMap(samplesOf);
