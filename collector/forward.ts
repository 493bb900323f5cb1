// Turns the edge's lines into attributes for another OTLP backend: OpenTelemetry's names where they exist.
import { checkProtocol, markedSuiteDigests } from '../model/probe-mark.ts';
import type { EdgeRecord } from '../model/record.ts';
import { ciphers, groups, type TlsCode } from '../model/tls.ts';

const renamed: Partial<Record<keyof EdgeRecord, string>> = {
  id: 'firstflight.connection_id',
  edge: 'firstflight.edge',
  experiment: 'firstflight.experiment',
  source: 'firstflight.source',
  arm: 'firstflight.arm',
  ja4: 'firstflight.ja4',
  sni: 'server.address',
  user_agent: 'user_agent.original',
  resumed: 'tls.resumed',
  cert_key: 'firstflight.cert_key',
  ecdsa_capable: 'firstflight.ecdsa_capable',
  hello_retry: 'firstflight.hello_retry',
  error: 'firstflight.tls_error',
};

const has = (field: keyof EdgeRecord): string => `(body.${field} ?? "") != ""`;
const negotiated = (index: number): string => `split(body.tls, " ")[${index}]`;
const ianaName = (codes: readonly TlsCode[], value: string): string =>
  `${JSON.stringify(Object.fromEntries(codes.map(({ name, iana }) => [name, iana])))}[${value}] ?? ${value}`;
const httpVersion = `(body.http ?? "") startsWith "HTTP/"`;
const isMarked =
  `${has('ja4')} and (body.ja4[8:10] == "${checkProtocol.at(0)}${checkProtocol.at(-1)}"` +
  ` or body.ja4[11:23] in ${JSON.stringify(markedSuiteDigests)})`;
const completed = `(${has('tls')} or ${has('handshake_us')} or ${has('http')})`;

/** Attribute, condition and value, in the collector's expression language. */
const derived: [string, string, string][] = [
  ['tls.established', 'true', completed],
  ['tls.protocol.name', has('tls'), '"tls"'],
  ['tls.protocol.version', has('tls'), `${negotiated(0)} == "TLSv1" ? "1.0" : trimPrefix(${negotiated(0)}, "TLSv")`],
  ['tls.cipher', `${has('tls')} and ${negotiated(1)} != "-"`, ianaName(ciphers, negotiated(1))],
  ['tls.curve', `${has('tls')} and ${negotiated(2)} != "-"`, ianaName(groups, negotiated(2))],
  ['network.transport', 'true', '"tcp"'],
  // Behind a TCP proxy the edge notes that data followed, and knows no protocol.
  ['network.protocol.name', httpVersion, '"http"'],
  ['network.protocol.version', httpVersion, 'trimPrefix(body.http, "HTTP/")'],
  ['user_agent.synthetic.type', 'body.source == "probe"', '"test"'],
  ['firstflight.had_request', 'true', has('http')],
  ['firstflight.stage', has('stage'), 'split(body.stage, " ")[0]'],
  ['firstflight.handshake_us', has('handshake_us'), 'int(body.handshake_us)'],
  ['firstflight.handshake_bytes_sent', has('bytes_sent'), 'int(body.bytes_sent)'],
  // A probe may have come through an emulated link, whose round trip the edge's socket does not see.
  ['firstflight.rtt_us', `${has('rtt_us')} and body.source != "probe"`, 'int(body.rtt_us)'],
  ['firstflight.retransmits', `${has('retransmits')} and body.source != "probe"`, 'int(body.retransmits)'],
];

/** The operators that do it. The last removes the body, and the client's address with it. */
export const forwardOperators: readonly object[] = [
  { type: 'filter', expr: `not hasPrefix(body, '{"address":')` },
  {
    type: 'json_parser',
    parse_to: 'body',
    parse_ints: true,
    on_error: 'drop_quiet',
    timestamp: { parse_from: 'body.time_us', layout_type: 'epoch', layout: 'us' },
  },
  { type: 'add', if: isMarked, field: 'body.source', value: 'probe' },
  ...derived.map(([name, condition, value]) => ({
    type: 'add',
    if: condition,
    field: `attributes["${name}"]`,
    value: `EXPR(${value})`,
  })),
  ...Object.entries(renamed).map(([field, name]) => ({
    type: 'copy',
    if: has(field as keyof EdgeRecord),
    from: `body.${field}`,
    to: `attributes["${name}"]`,
  })),
  { type: 'remove', field: 'body' },
].map((operator, index) => ({ id: `${operator.type}-${index}`, on_error: 'drop', ...operator }));
