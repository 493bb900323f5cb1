import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '../../infra/process/child.ts';
import { openssl } from '../../infra/tools/catalog.ts';
import { scratchDir } from './basics.ts';
import { toolbox } from './tools.ts';

/** A scratch folder in which OpenSSL makes files, as a witness that shares no code with `certs/`. */
export async function opensslFolder(dir = scratchDir()) {
  const program = await toolbox.ensure(openssl);
  const path = (name: string) => join(dir, name);
  const folder = {
    dir,
    path,
    read: (name: string) => readFileSync(path(name), 'utf8'),
    write: (name: string, content: string | Uint8Array) => (writeFileSync(path(name), content), path(name)),
    /** `command` is split at spaces. */
    run: async (command: string) => (await run(program, command.split(' '), { cwd: dir, timeoutMs: 120_000 })).stdout,
    /** Makes NAME.pem and NAME.key: self-signed, or signed by ISSUER.pem. */
    async certify(name: string, { issuer = '', extensions = [] as string[], key = '', subject = name, days = 90 }) {
      folder.write('empty.cnf', '');
      if (!key) await folder.run(`ecparam -name prime256v1 -genkey -out ${name}.key`);
      const signer = issuer && ` -CA ${issuer}.pem -CAkey ${issuer}.key`;
      const added = extensions.map((extension) => ` -addext ${extension}`).join('');
      await folder.run(
        `req -config empty.cnf -x509 -key ${key || `${name}.key`} -subj /CN=${subject} -days ${days} -out ${name}.pem${signer}${added}`,
      );
      return folder.read(`${name}.pem`);
    },
  };
  return folder;
}
