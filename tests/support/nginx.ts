import { writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { spawnChild, stopChild } from '../../infra/process/child.ts';
import { freePort } from '../../infra/process/ports.ts';
import { nginx } from '../../infra/tools/edge.ts';
import { eventually, scratchDir } from './basics.ts';
import { labCertificates } from './certs.ts';
import { dial } from './edge.ts';
import { toolbox } from './tools.ts';

/** nginx as a reverse proxy that passes all that it can. */
export async function startNginx(upstream: string) {
  const dir = scratchDir();
  const { ca, certificates } = await labCertificates(dir);
  const address = { host: '127.0.0.1', port: await freePort() };
  const folders = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind) => `${kind}_temp_path ${dir}/${kind};`,
  );
  writeFileSync(
    join(dir, 'nginx.conf'),
    `user ${userInfo().username}; daemon off; master_process off; pid ${dir}/pid; error_log stderr; events {}
  http { access_log off; ${folders.join(' ')}
    server { listen 127.0.0.1:${address.port} ssl;
      ssl_certificate ${certificates.rsa.chain}; ssl_certificate_key ${certificates.rsa.key};
      location / { proxy_pass ${upstream}; proxy_http_version 1.1; proxy_pass_trailers on; early_hints 1;
        proxy_buffer_size 128k; proxy_buffers 4 128k; proxy_set_header Upgrade $http_upgrade; } } }`,
  );
  const args = ['-p', dir, '-e', 'stderr', '-c', join(dir, 'nginx.conf')];
  const server = spawnChild(await toolbox.ensure(nginx), args, { stdio: ['ignore', 'ignore', 'inherit'] });
  await eventually(async () => (await dial(address, { ca })).destroy());
  return { address, ca, stop: () => stopChild(server) };
}
