// How a probe on a site's public port is told from a visitor: by its ClientHello, as the JA4 in the edge's record shows
// it. That works without a request and after a failed handshake. The mark applies only to its own connection, so a
// client that copies it can hide only itself. The store's view `connections_from_edge` has the same rule in SQL, and
// the module has it in chance.rs.
import { createHash } from 'node:crypto';

/**
 * The first ALPN protocol that a certificate check offers. A JA4 has its first and last letter. No server chooses it.
 */
export const checkProtocol = 'firstflight';

/** What Chromium and Firefox both offer, less ECDHE-RSA-CHACHA20-POLY1305 (cca8), which a probe's browser leaves out. */
const modernSuites = ['1301', '1302', '1303', 'c02b', 'c02c', 'c02f', 'c030', 'cca9'];
/** Old cipher suites. Browsers drop them one by one, so the mark must match any subset of them. */
const oldSuites = ['002f', '0035', '009c', '009d', 'c009', 'c00a', 'c013', 'c014'];

/** The middle parts of the JA4s of probes' browsers: each is a digest of the cipher suites. */
export const markedSuiteDigests: readonly string[] = Array.from({ length: 2 ** oldSuites.length }, (_, choice) => {
  const suites = [...modernSuites, ...oldSuites.filter((_, bit) => choice & (1 << bit))].sort();
  return createHash('sha256').update(suites.join()).digest('hex').slice(0, 12);
});
