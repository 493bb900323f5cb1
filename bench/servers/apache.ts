// Debian's Apache httpd as one process on loopback, serving files.
import { randomBytes } from 'node:crypto';
import { chmodSync, existsSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { run } from '../../infra/process/child.ts';
import { freePort } from '../../infra/process/ports.ts';
import { apache } from '../../infra/tools/bench.ts';
import { formatAddress } from '../../model/address.ts';
import { type StartServer, startListener } from './server.ts';

const modules = ['mpm_event', 'authz_core', 'socache_shmcb', 'ssl'];
/** Apache's threads: more than the client's connections, or Apache would close idle ones to make room. */
const threads = 100;

export const startApache: StartServer = async (lab, { serverName, chainFile, keyFile }, tls) => {
  const binary = await lab.toolbox.ensure(apache);
  const [dir, pages] = [lab.makeDir(), lab.makeDir()];
  // Started by root, Apache reads its key and then becomes nobody.
  chmodSync(pages, 0o755);
  const address = { host: '127.0.0.1', port: await freePort() };
  const moduleDir = join(dirname(realpathSync(binary)), '../lib/apache2/modules');
  const handshakeLog = join(dir, 'handshakes.log');
  const config = `
${modules.map((name) => `LoadModule ${name}_module "${moduleDir}/mod_${name}.so"`).join('\n')}
ServerRoot "${dir}"
DefaultRuntimeDir "${dir}"
PidFile httpd.pid
ErrorLog "|/bin/cat"
LogLevel error
User #65534
Group #65534
ServerName ${serverName}
Listen ${formatAddress(address)}
ListenBacklog 4096
ServerLimit 1
ThreadLimit ${threads}
ThreadsPerChild ${threads}
MaxRequestWorkers ${threads}
DocumentRoot "${pages}"
<Directory />
  AllowOverride None
</Directory>
CustomLog "${handshakeLog}" "%{SSL_SESSION_RESUMED}x"
SSLEngine on
SSLCertificateFile "${chainFile}"
SSLCertificateKeyFile "${keyFile}"
SSLSessionCache shmcb:sessions(512000)
SSLProtocol all
SSLCipherSuite ALL:!aNULL:@SECLEVEL=0
SSLOpenSSLConfCmd Groups ${(tls.groups ?? ['X25519', 'P-256']).join(':')}
`;
  writeFileSync(join(dir, 'httpd.conf'), config);
  const line = [...lab.onServerCore, binary, '-X', '-f', join(dir, 'httpd.conf')];
  // It listens before it reads the key, and writes the pid file after.
  const pid = await startListener(lab, 'apache', line, address, () => existsSync(join(dir, 'httpd.pid')));
  return {
    software: `Apache ${/Apache\/(\S+)/.exec((await run(binary, ['-v'])).stdout)?.[1]}`,
    address,
    serverName,
    pids: [pid],
    pathFor(bytes) {
      const file = join(pages, String(bytes));
      if (!existsSync(file)) writeFileSync(file, randomBytes(bytes));
      chmodSync(file, 0o644);
      return `/${bytes}`;
    },
    // A line for each request, and bench sends one on each connection.
    async counts() {
      const log = readFileSync(handshakeLog, 'latin1');
      return { full: log.split('Initial').length - 1, resumed: log.split('Resumed').length - 1 };
    },
  };
};
