import { stringify } from 'yaml';
import { collectorVersion, envoyVersion } from '../tools/catalog.ts';

/** The official images. ClickHouse's is an LTS line. Never downgrade it: a server cannot open a later one's data. */
export const images = {
  envoy: `envoyproxy/envoy:v${envoyVersion}`,
  collector: `otel/opentelemetry-collector-contrib:${collectorVersion}`,
  clickhouse: 'clickhouse/clickhouse-server:26.8',
  node: 'node:24-bookworm-slim',
  rust: 'rust:1-bookworm',
};

/** Names that are the same on every container platform. */
export const inContainer = {
  config: '/etc/firstflight/config/firstflight.yaml',
  volume: '/var/lib/firstflight',
  usersFile: '/etc/clickhouse-server/users.d/firstflight.xml',
  clickhouseVolume: '/var/lib/clickhouse',
  /** `node` in Node's image, `clickhouse` in ClickHouse's. */
  uid: 1000,
  clickhouseUid: 101,
};

export const hosts = {
  edge: 'firstflight-edge',
  collector: 'firstflight-collector',
  web: 'firstflight-web',
  clickhouse: 'firstflight-clickhouse',
};

export const ports = { edge: 8443, firstProbe: 9001, collector: 4318, web: 8080, clickhouse: 8123 };

/** One container that runs firstflight. */
export interface ContainerWorkload {
  readonly role: 'edge' | 'collector' | 'web' | 'probe';
  /** A DNS label. */
  readonly name: string;
  readonly image: string;
  readonly args: readonly string[];
  /** The text of its firstflight.yaml. */
  readonly config: string;
  /** Environment variables that hold secrets. Only their names are ever written. */
  readonly variables: readonly string[];
  readonly files: readonly UserFile[];
}

/** A file or folder that a workload's config names. */
export interface UserFile {
  /** The config key, with dots. */
  readonly key: string;
  readonly onHost: string;
  readonly inContainer: string;
}

export interface ContainerPlan {
  readonly workloads: readonly ContainerWorkload[];
  readonly armPorts: readonly number[];
  /** Long enough for the edge to drain and flush. */
  readonly stopSeconds: number;
  /** Undefined where the config names an existing ClickHouse. */
  readonly clickhouse: { readonly usersXml: string; readonly variables: readonly string[] } | undefined;
}

/** The contents of files, by path in the rendered folder. */
export type Files = Record<string, string>;

/** The documents as YAML. Strings are quoted for YAML 1.1 too, which reads `no` as false and `443:53` as a number. */
export function yamlText(...documents: object[]): string {
  const options = { aliasDuplicateObjects: false, lineWidth: 0, compat: 'yaml-1.1' } as const;
  return documents.map((document) => stringify(document, options)).join('---\n');
}
