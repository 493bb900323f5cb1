import type { PartialConfig } from '../../model/config/index.ts';
import type { Environment } from '../../model/secret.ts';
import { readUserFile } from '../../model/text.ts';
import { type ClientOptions, storeClient, type StoreConnection } from './client.ts';
import { type Access, loginOf } from './login.ts';

export function clientOptionsOf({ store }: PartialConfig, access: Access): ClientOptions {
  const ca = store.ca === undefined ? undefined : readUserFile(store.ca, 'store.ca');
  return { database: store.database, ca, readOnly: access === 'reader' };
}

/** Connects at the first statement, and follows an embedded store that restarts on another port. Starts nothing. */
export function connectStore(config: PartialConfig, env: Environment, access: Access): StoreConnection {
  const clients = new Map<string, StoreConnection>();
  const client = (): StoreConnection => {
    const login = loginOf(config, env, access);
    if (!clients.has(login.url)) clients.set(login.url, storeClient(login, clientOptionsOf(config, access)));
    return clients.get(login.url)!;
  };
  return {
    rows: async (...args) => client().rows(...args),
    run: async (...args) => client().run(...args),
    insert: async (...args) => client().insert(...args),
    stream: async (...args) => client().stream(...args),
    close: async () => void (await Promise.all([...clients.values()].map((each) => each.close()))),
  };
}
