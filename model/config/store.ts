import { z } from 'zod';
import { address, duration, filePath, httpUrl, name, scalar, size, variableName } from './fields.ts';

const day = 86_400_000;
/**
 * The least `store.memory`. The engine takes about 100 MB for itself, and a full batch of records must fit beside that.
 */
const leastMemory = 256e6;
const keptFor = duration.refine((ms) => ms >= day && ms % day === 0, 'must be a whole number of days, such as 30d');
const identifier = scalar('a name of letters, digits and underscores', (text) =>
  /^[A-Za-z_]\w*$/.test(text) ? text : undefined,
);
const login = z.strictObject({
  user: z.string().describe("The user's name."),
  password_env: variableName.optional().describe('The variable that holds the password.'),
});

export const storeSchema = z
  .strictObject({
    url: httpUrl
      .optional()
      .describe(
        'The HTTP or HTTPS address of an existing ClickHouse. `user`, `password_env`, `ca`, `cluster`, `nodes`, `ingest` and `reader` need it.',
      ),
    user: z.string().optional().describe('The user that owns the schema. (default: `default`)'),
    password_env: variableName.optional().describe("The variable that holds that user's password."),
    ca: filePath.optional().describe("A PEM file of roots that verify the server. (default: the system's roots)"),
    database: identifier.default('firstflight').describe("The database's name."),
    cluster: name
      .optional()
      .describe('The name of a cluster. Tables are then replicated, and connections are sharded by client.'),
    nodes: z.array(httpUrl).min(1).optional().describe("Every node's URL, for a cluster without ClickHouse Keeper."),
    ingest: login.optional().describe("The login that delivers records. (default: the owner's)"),
    reader: login
      .optional()
      .describe("The login that runs users' SQL, with the keys of `ingest`. (default: the owner's)"),
    listen: address.optional().describe("The embedded store's HTTP address. (default: a free loopback port)"),
    memory: size
      .refine((bytes) => bytes >= leastMemory, 'must be at least 256MB, or the engine may not start')
      .prefault('4GB')
      .describe("The embedded store's memory limit, at least `256MB`."),
    retention: z
      .strictObject({
        raw: keptFor.prefault('30d').describe('How long rows are kept, in whole days.'),
        rollups: keptFor.prefault('396d').describe('How long rollups and edge events are kept.'),
      })
      .prefault({}),
  })
  .superRefine((store, context) => {
    const refuse = (key: string, message: string): void => context.addIssue({ code: 'custom', path: [key], message });
    if (store.url === undefined) {
      for (const key of ['user', 'password_env', 'ca', 'cluster', 'nodes', 'ingest', 'reader'] as const) {
        if (store[key] !== undefined) refuse(key, 'applies to an existing ClickHouse, so it needs store.url');
      }
      return;
    }
    if (store.listen) refuse('listen', 'applies to the embedded store; leave it out, or leave out store.url');
    if (store.nodes && !store.cluster) refuse('nodes', 'lists the nodes of a cluster, so it needs store.cluster');
    const url = new URL(store.url);
    if (url.username || url.password) refuse('url', 'must not hold a login; use store.user and store.password_env');
  });
