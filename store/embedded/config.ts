import { createHash } from 'node:crypto';
import type { Address } from '../../model/address.ts';
import type { Secret } from '../../model/secret.ts';
import type { StoreUserKind } from '../schema/grants.ts';

export interface EmbeddedSettings {
  readonly listen: Address;
  readonly memoryBytes: number;
  readonly passwords: Readonly<Record<StoreUserKind, Secret>>;
  readonly grants: Readonly<Record<StoreUserKind, readonly string[]>>;
}

export function serverConfig(settings: EmbeddedSettings, usersFile: string): object {
  return {
    listen_host: settings.listen.host,
    // HTTP only: a native-protocol login as `default` aborts this build of the server.
    http_port: settings.listen.port,
    users_config: usersFile,
    timezone: 'UTC',
    logger: { console: 1, level: 'warning' },
    max_server_memory_usage: settings.memoryBytes,
    mark_cache_size: 128 << 20,
    background_schedule_pool_size: 16,
    // At their defaults, these polls take 2% of a core from a store that does nothing. An insert still wakes its merges.
    memory_worker_period_ms: 500,
    background_processing_pool_thread_sleep_seconds_if_nothing_to_do: 5,
    background_streaming_processing_pool_thread_sleep_seconds_if_nothing_to_do: 60,
    merge_tree: { merge_tree_clear_old_parts_interval_seconds: 30 },
  };
}

export function usersConfig({ passwords, grants }: EmbeddedSettings): object {
  const user = (password: Secret, profile: string, rights: readonly string[]): object => ({
    password_sha256_hex: createHash('sha256').update(password.reveal()).digest('hex'),
    networks: { ip: '::/0' },
    profile,
    quota: 'default',
    grants: { query: rights.map((right) => `GRANT ${right}`) },
  });
  return {
    profiles: {
      default: {
        // An asynchronous insert waits up to 200 ms to batch what the collector has batched already.
        async_insert: 0,
        // Compiling takes up to half a second for one of our statements, which then runs no faster.
        compile_expressions: 0,
        compile_aggregate_expressions: 0,
        compile_sort_description: 0,
        // These rewrites find nothing to gain in the verdict's statements, and take a third of the time to plan them.
        optimize_and_compare_chain: 0,
        optimize_aggregators_of_group_by_keys: 0,
        optimize_group_by_function_keys: 0,
      },
      // `default` must have no password. The session that keeps the server up is its only one, so nobody else can log in.
      boot: { max_sessions_for_user: 1, interactive_delay: 2_000_000 },
      reader: { readonly: 2 },
    },
    quotas: { default: { interval: { duration: 3600 } } },
    users: {
      default: {
        password: '',
        networks: { ip: '127.0.0.1' },
        profile: 'boot',
        quota: 'default',
        grants: { query: ['GRANT SYSTEM LISTEN, CREATE TEMPORARY TABLE ON *.*', 'GRANT READ ON FILE'] },
      },
      admin: user(passwords.admin, 'default', ['ALL ON *.*']),
      ingest: user(passwords.ingest, 'default', grants.ingest),
      edge: user(passwords.edge, 'default', grants.edge),
      reader: user(passwords.reader, 'reader', grants.reader),
    },
  };
}
