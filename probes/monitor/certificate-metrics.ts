import { type CertificateCheck, firstToExpire, type TargetCheck } from './check.ts';
import { type Labels, type Sample, sample } from './scrape.ts';

export function expirySamples(labels: Labels, chain: readonly { not_before: string; not_after: string }[]): Sample[] {
  const first = firstToExpire(chain);
  const [start, end] = [Date.parse(first.not_before) / 1000, Date.parse(first.not_after) / 1000];
  return [
    sample('probe_ssl_earliest_cert_expiry', labels, end),
    sample('firstflight_certificate_lifetime_seconds', labels, end - start),
  ];
}

function samplesOf({ result, served, duration_us }: CertificateCheck, labels: Labels): Sample[] {
  // A site with one certificate is not failing, so the other kind has no probe_success.
  if (result === 'not_offered') return [sample('firstflight_certificate_offered', labels, false)];
  const outcome = [
    sample('probe_success', { ...labels, probe: 'certificate' }, result === 'ok'),
    sample('probe_duration_seconds', { ...labels, probe: 'certificate' }, duration_us / 1e6),
  ];
  if (!served) return outcome;
  const { chain, key_type, key_exchange, tls_version, cipher, tls_us } = served;
  const chainBytes = chain.reduce((sum, { bytes }) => sum + bytes, 0);
  return [
    ...outcome,
    ...expirySamples(
      labels,
      chain.filter(({ not_after }) => not_after >= served.earliest_expiry),
    ),
    sample('probe_ssl_last_chain_info', { ...labels, fingerprint_sha256: chain[0]?.sha256 }, 1),
    sample('probe_tls_version_info', { ...labels, version: tls_version && `TLS ${tls_version}` }, 1),
    sample('probe_tls_cipher_info', { ...labels, cipher }, 1),
    sample('firstflight_certificate_offered', labels, true),
    sample('firstflight_certificate_info', { ...labels, key_type, key_exchange }, 1),
    sample('firstflight_certificate_chain_bytes', labels, chainBytes),
    sample('firstflight_certificate_handshake_seconds', labels, tls_us / 1e6),
  ];
}

export function certificateSamples({ target, arm, address, checks }: TargetCheck, region: string): Sample[] {
  // An arm's port may be picked anew at each start, which would begin a new series.
  const labels = { region, target, arm, address: arm ? null : address };
  return checks.flatMap((check) => samplesOf(check, { ...labels, key: check.key }));
}
