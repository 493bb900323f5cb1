// The web role's process. It runs apart from `up`, so that a heavy page cannot delay the edge's supervision.
import { readFileSync } from 'node:fs';
import { deserialize } from 'node:v8';
import type { Address } from '../../model/address.ts';
import type { Config } from '../../model/config/index.ts';
import { layoutOf } from '../../model/layout.ts';
import { connectStore } from '../../store/open.ts';
import { createWebServer } from './server.ts';

export interface WebLaunch {
  readonly config: Config;
  readonly listen: Address;
}

const { config, listen } = deserialize(readFileSync(process.argv[2]!)) as WebLaunch;
const { env } = process;
const server = createWebServer(
  {
    config,
    env,
    layout: layoutOf(config.data_dir),
    reader: connectStore(config, env, 'reader'),
    admin: connectStore(config, env, 'admin'),
  },
  (message) => console.error(`${new Date().toISOString()} ${message}`),
);
server.listen(listen.port, listen.host);
