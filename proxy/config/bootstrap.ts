import { usualConnections } from '../../model/config/edge.ts';
import { clusters } from './clusters.ts';
import { fieldsOf, mapMessages, messagesOf } from './fields.ts';
import { healthListeners } from './health.ts';
import { ownHost, publicListener } from './listeners.ts';
import { armTls, type EdgeModel, extension, type Message } from './model.ts';
import { protocolFlags } from './protocols.ts';
import { compressionFlag } from './tls.ts';
import { type Transformed, withExperiment } from './transform/bootstrap.ts';

function overloadManager({ config: { edge } }: EdgeModel): Message {
  const heap = 'envoy.resource_monitors.fixed_heap';
  const whenHeapAbove = (value: number, action: string): Message => ({
    name: `envoy.overload_actions.${action}`,
    triggers: [{ name: heap, threshold: { value } }],
  });
  return {
    refresh_interval: '0.25s',
    resource_monitors: [
      extension(heap, 'resource_monitors.fixed_heap.v3.FixedHeapConfig', { max_heap_size_bytes: edge.max_memory }),
      extension(
        'envoy.resource_monitors.global_downstream_max_connections',
        'resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig',
        { max_active_downstream_connections: edge.max_connections ?? usualConnections },
      ),
    ],
    actions: [
      whenHeapAbove(0.9, 'shrink_heap'),
      whenHeapAbove(0.95, 'disable_http_keepalive'),
      whenHeapAbove(0.98, 'stop_accepting_requests'),
    ],
  };
}

/** firstflight's own edge as a plain Envoy config: a reverse proxy that serves control and records nothing. */
export function plainBootstrap(model: EdgeModel): Message {
  const { config } = model;
  const allCompress = Object.keys(config.experiment.arms).every((arm) => armTls(config, arm).certificate_compression);
  return {
    // Envoy requires a node for SDS, even from files.
    node: { id: model.edgeName, cluster: 'firstflight' },
    admin: { address: { pipe: { path: model.adminSocket, mode: 0o600 } } },
    layered_runtime: {
      layers: [
        { name: 'fixed', static_layer: { [compressionFlag]: allCompress, ...protocolFlags } },
        { name: 'admin', admin_layer: {} },
      ],
    },
    overload_manager: overloadManager(model),
    static_resources: { listeners: [publicListener(model), ...healthListeners(model)], clusters: clusters(model) },
  };
}

/**
 * The plain config for an Envoy that runs without firstflight: it names the user's files and has no admin interface.
 */
export function standaloneBootstrap(model: EdgeModel, tls_certificates: readonly Message[]): Message {
  const { layered_runtime, overload_manager, static_resources } = plainBootstrap(model);
  const withFiles = (message: Message): Message => {
    const { tls_certificate_sds_secret_configs, session_ticket_keys_sds_secret_config, ...rest } = message;
    return tls_certificate_sds_secret_configs
      ? { ...rest, tls_certificates }
      : session_ticket_keys_sds_secret_config
        ? rest
        : message;
  };
  return {
    layered_runtime: {
      layers: messagesOf(fieldsOf(layered_runtime).layers).filter(({ static_layer }) => static_layer),
    },
    overload_manager,
    static_resources: mapMessages(static_resources, withFiles),
  };
}

/** The whole config of firstflight's own edge: the plain one, attached like any other. */
export function ownEdge(model: EdgeModel): Transformed {
  return withExperiment({ bootstrap: plainBootstrap(model) }, model, ownHost(model));
}

/** Envoy's arguments, after `--config-path`. */
export function envoyArguments({ config: { edge } }: EdgeModel): string[] {
  return [
    ['--log-level', 'warn'],
    ['--drain-strategy', 'immediate'],
    edge.workers === undefined ? [] : ['--concurrency', String(edge.workers)],
  ].flat();
}
