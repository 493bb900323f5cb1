import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { cpSync, existsSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { makePrivateDir } from '../../infra/files.ts';
import { tryLock } from '../../infra/process/lock.ts';
import { layoutOf } from '../../model/layout.ts';
import { connectStore } from '../../store/connect.ts';
import { startEmbedded } from '../../store/embedded/start.ts';
import { loginOf } from '../../store/login.ts';
import { parseConfig } from '../../model/config/index.ts';
import { merged } from '../../model/merge.ts';
import { prepareStore } from '../../store/schema/prepare.ts';
import { scratchDir } from './basics.ts';
import { writeConfig } from './config.ts';
import { type EngineName, startOtherEngine } from './other-engine.ts';
import { toolbox } from './tools.ts';

const surroundings = { env: process.env, toolbox, progress: console.error };
const dataOf = (config) => join(layoutOf(config.data_dir).store, 'data');

/** The files of an empty, migrated store. The first test file of a run that needs them makes them for all. */
async function migratedData() {
  const data = join(process.env.TEST_RUN_DIR ?? scratchDir(), 'migrated-store');
  const lock = await tryLock(`${data}.lock`, 600_000);
  assert.ok(lock, 'another test file is still migrating the store');
  try {
    if (!existsSync(data)) {
      const dir = scratchDir();
      const config = parseConfig(writeConfig(dir), join(dir, 'firstflight.yaml'));
      await (await startEmbedded(config, surroundings)).stop();
      renameSync(dataOf(config), data);
    }
    return data;
  } finally {
    lock.release();
  }
}

/** A migrated embedded ClickHouse, with no jobs running. The command line reaches it with `--config config.file`. */
export async function startStore(overrides: object = {}, dir = scratchDir()) {
  const { TEST_ENGINE } = process.env;
  const other = TEST_ENGINE ? await startOtherEngine(TEST_ENGINE as EngineName) : undefined;
  const text = writeConfig(dir, other ? merged(overrides, { store: { url: other.url } }) : overrides);
  const config = parseConfig(text, join(dir, 'firstflight.yaml'));
  // A test with settings of the store's own gets a first start under them.
  if (!other && !('store' in overrides) && !existsSync(dataOf(config))) {
    makePrivateDir(dirname(dataOf(config)));
    cpSync(await migratedData(), dataOf(config), { recursive: true, verbatimSymlinks: true });
  }
  const server = other ?? (await startEmbedded(config, surroundings));
  if (other) await prepareStore(config, process.env).catch((error) => other.stop().then(() => Promise.reject(error)));
  const admin = connectStore(config, process.env, 'admin');
  const reader = connectStore(config, process.env, 'reader');
  return {
    admin,
    reader,
    config,
    dir,
    url: loginOf(config, process.env, 'admin').url,
    async stop() {
      await Promise.all([admin.close(), reader.close()]);
      await server.stop();
    },
  };
}

/** A row for `connections_in`: a full TLS 1.3 handshake in control, with a request. */
export function connectionRow(overrides: object = {}) {
  return {
    time: new Date().toISOString(),
    connection_id: randomUUID(),
    edge: 'edge-1',
    experiment: 'ecdsa-rollout',
    stage: 1,
    arm: 'control',
    source: 'visitor',
    address: '::ffff:192.0.2.1',
    outcome: 'ok',
    had_request: true,
    handshake_us: 20_000,
    resumed: false,
    hello_retry: false,
    cert_key: 'RSA-2048',
    ecdsa_capable: true,
    tls_version: '1.3',
    cipher: 'TLS_AES_128_GCM_SHA256',
    key_exchange: 'x25519',
    sni: 'shop.example.com',
    http_version: '2',
    ja4: 't13d1516h2_8daaf6152771_02713d6af862',
    handshake_bytes_sent: 2500,
    rtt_us: 18_000,
    first_rtt_us: 18_000,
    retransmits: 0,
    user_agent: 'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/156.0.0.0 Safari/537.36',
    ...overrides,
  };
}
