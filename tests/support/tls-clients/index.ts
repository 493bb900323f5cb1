// Real TLS clients. Each connects twice for a case, offers the first session the second time, and says what it saw.
import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '../../../infra/process/child.ts';
import { openssl } from '../../../infra/tools/catalog.ts';
import { gnutls, python } from '../../../infra/tools/edge.ts';
import { go } from '../../../infra/tools/toolchains.ts';
import { ciphers, findCode } from '../../../model/tls.ts';
import { scratchDir } from '../basics.ts';
import { keyOf, visit } from '../edge.ts';
import { toolbox } from '../tools.ts';

export interface Case {
  port: number;
  name: string;
  version: '1.2' | '1.3';
  setting: string;
}

/** Columns of `handshakes`, as far as the client can tell them. */
type Seen = Record<string, unknown>;

export interface Client {
  /** For each version. A trailing `!` marks a setting that Envoy alone fails once it has both certificates. */
  settings: Record<'1.2' | '1.3', string[]>;
  connect(cases: Case[], caFile: string): Promise<Seen[][]>;
}

const request = 'GET /bytes/1 HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n';
const failed = { outcome: 'failed' };
const iana = (cipher: string) => findCode(ciphers, cipher)?.iana ?? cipher;
const words = (setting: string) => (setting === 'default' ? [] : setting.split(' '));

function saw(version: string, cipher: string, resumed: boolean, key: () => string): Seen {
  return { outcome: 'ok', tls_version: version, cipher: iana(cipher), resumed, cert_key: resumed ? null : key() };
}

function oneByOne(connect: (item: Case, caFile: string) => Promise<Seen[]>): Client['connect'] {
  return async (cases, caFile) => {
    const seen = [];
    for (const item of cases) seen.push(await connect(item, caFile));
    return seen;
  };
}

/** One of the programs in this folder. */
function program(command: () => Promise<string[]>): Client['connect'] {
  return async (cases, caFile) => {
    const [path, ...args] = await command();
    const input = cases.map(({ port, name, version, setting }) => `${port} ${name} ${version} ${setting}\n`).join('');
    // Go reuses what it compiled for the collector only under the same settings.
    const env = { ...process.env, CGO_ENABLED: '0' };
    const { stdout } = await run(path, [...args, caFile], { input, env, cwd: import.meta.dirname, timeoutMs: 400_000 });
    const seen = stdout.split('\n').map((line) => {
      const [version, cipher, resumed, leaf] = line.split(' ');
      const key = () => keyOf(new X509Certificate(Buffer.from(leaf, 'base64')));
      return cipher ? saw(version, cipher, resumed === 'true', key) : failed;
    });
    return cases.map((_, index) => seen.slice(2 * index, 2 * index + 2));
  };
}

const rsaSignatures = 'rsa_pss_rsae_sha256:rsa_pkcs1_sha256';
const [rsaCipher, ecdsaCipher] = ['ECDHE-RSA-AES128-GCM-SHA256', 'ECDHE-ECDSA-AES128-GCM-SHA256'];

export const clients: Record<string, Client> = {
  OpenSSL: {
    settings: {
      '1.2': [
        'default',
        '-no_ticket',
        `-cipher ${rsaCipher}`,
        `-cipher ${ecdsaCipher}`,
        '-groups X25519',
        `-sigalgs ${rsaSignatures}`,
        `-sigalgs ${rsaSignatures}:ecdsa_secp384r1_sha384`,
        '-sigalgs RSA+SHA256:ECDSA+SHA224!',
      ],
      '1.3': [
        '-groups X25519:P-256',
        '-groups P-384:P-256',
        '-groups P-384',
        `-groups X25519 -sigalgs ${rsaSignatures}`,
        `-groups X25519 -sigalgs ${rsaSignatures}:ecdsa_secp384r1_sha384`,
        '-groups X25519 -sigalgs ecdsa_secp256r1_sha256',
      ],
    },
    connect: oneByOne(async ({ port, name, version, setting }, caFile) => {
      const session = join(scratchDir(), 'session');
      const attempt = async () => {
        const args = [
          ...['s_client', '-connect', `127.0.0.1:${port}`, '-servername', name, `-tls${version.replace('.', '_')}`],
          ...['-CAfile', caFile, '-verify_return_error', '-ign_eof', '-msg', ...words(setting)],
          ...[existsSync(session) ? '-sess_in' : '-sess_out', session],
        ];
        const env = { ...process.env, OPENSSL_CONF: '/dev/null' };
        const { stdout } = await run(await toolbox.ensure(openssl), args, { input: request, env, mayFail: true });
        const [, kind, cipher] = /^(New|Reused), \S+ Cipher is (\S+)/m.exec(stdout) ?? [];
        if (!stdout.includes('HTTP/1.1 200')) return failed;
        const key = () => keyOf(new X509Certificate(/-+BEGIN CERTIFICATE[^]+?END CERTIFICATE-+/.exec(stdout)[0]));
        return {
          ...saw(/TLS (1\.\d), Handshake .*Finished/.exec(stdout)[1], cipher, kind === 'Reused', key),
          hello_retry: stdout.match(/, ClientHello$/gm).length === 2,
          handshake_bytes_sent: Number(/handshake has read (\d+) bytes/.exec(stdout)[1]),
        };
      };
      return [await attempt(), await attempt()];
    }),
  },
  GnuTLS: {
    settings: {
      '1.2': ['default', '-KX-ALL:+ECDHE-RSA', '-KX-ALL:+ECDHE-ECDSA', '-SIGN-ALL:+SIGN-RSA-SHA256!'],
      '1.3': ['default', '-GROUP-ALL:+GROUP-SECP256R1', '-SIGN-ALL:+SIGN-RSA-PSS-RSAE-SHA256:+SIGN-RSA-SHA256'],
    },
    connect: oneByOne(async ({ port, name, version, setting }, caFile) => {
      const priority = ['NORMAL', '-VERS-ALL', `+VERS-TLS${version}`, ...words(setting)].join(':');
      const args = [
        ...['--port', String(port), '--sni-hostname', name, '--verify-hostname', name, '--x509cafile', caFile],
        ...['--priority', priority, '127.0.0.1'],
      ];
      const attempt = async () => {
        const { stdout } = await run(await toolbox.ensure(gnutls), args, { input: request, mayFail: true });
        const [, spoken, group, signature] =
          /Description: \(TLS(1\.\d).*?\)-\(ECDHE-(.+?)\)-\((.+?)\)/.exec(stdout) ?? [];
        if (!spoken) return failed;
        const cert_key = signature.startsWith('ECDSA') ? 'ECDSA-P256' : 'RSA-2048';
        return { outcome: 'ok', tls_version: spoken, key_exchange: group.toLowerCase(), resumed: false, cert_key };
      };
      // Its --resume sends no request, and Envoy holds TLS 1.3 tickets back until it has something to write.
      if (version === '1.3') return [await attempt()];
      const first = await attempt();
      if (first === failed) return [first];
      const { stdout } = await run(await toolbox.ensure(gnutls), ['--resume', ...args], { input: request });
      return [first, first, { outcome: 'ok', resumed: stdout.includes('This is a resumed session'), cert_key: null }];
    }),
  },
  Node: {
    settings: {
      '1.2': ['default', `ciphers ${rsaCipher}`, 'ciphers ECDHE-ECDSA-CHACHA20-POLY1305', 'ecdhCurve X25519'],
      '1.3': ['default', 'ecdhCurve P-256', `sigalgs ${rsaSignatures}`, 'ciphers TLS_CHACHA20_POLY1305_SHA256'],
    },
    connect: oneByOne(async ({ port, name, version, setting }, caFile) => {
      const [option, value] = words(setting);
      const options = { ca: readFileSync(caFile), servername: name, path: '/bytes/1', [option]: value };
      const versions = { minVersion: `TLSv${version}`, maxVersion: `TLSv${version}` };
      const attempt = (session?: Buffer) =>
        visit({ host: '127.0.0.1', port }, { ...options, ...versions, session }).catch(() => undefined);
      const first = await attempt();
      const both = [first, await attempt(first?.session)];
      return both.map((seen) => (seen ? saw(seen.version, seen.cipher, seen.resumed, () => seen.key) : failed));
    }),
  },
  Python: {
    settings: { '1.2': ['default', rsaCipher, ecdsaCipher], '1.3': ['default', 'p256'] },
    connect: program(async () => [await toolbox.ensure(python), 'client.py']),
  },
  Go: {
    settings: { '1.2': ['default', `${iana(rsaCipher)}!`, iana(ecdsaCipher)], '1.3': ['default', 'p256'] },
    connect: program(async () => [await toolbox.ensure(go), 'run', '-trimpath', 'client.go']),
  },
};

// Nothing else here needs a JDK, so it is not installed for this.
if (toolbox.which('javac')) {
  clients.Java = {
    settings: { '1.2': ['default', `${iana(rsaCipher)}!`, iana(ecdsaCipher)], '1.3': ['default'] },
    connect: program(async () => [toolbox.which('java'), '-XX:TieredStopAtLevel=1', 'Client.java']),
  };
}
