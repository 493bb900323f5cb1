// The part of the Gateway API's and Envoy Gateway's resources that firstflight reads. All other fields are kept as they are.
import { z } from 'zod';

export const gatewayApi = 'gateway.networking.k8s.io';
export const envoyGatewayApi = 'gateway.envoyproxy.io';

/** These end up in commands and in JSONPath filters, so nothing but what Kubernetes allows gets through. */
const objectName = z.string().regex(/^[a-z0-9][a-z0-9.-]{0,252}$/, 'is not a name that Kubernetes allows');

const metadata = z.looseObject({
  name: objectName,
  namespace: objectName.default('default'),
  creationTimestamp: z.string().nullish(),
  annotations: z.record(z.string(), z.string()).nullish(),
});

const reference = z.looseObject({
  group: z.string().optional(),
  kind: z.string().optional(),
  name: objectName,
  namespace: objectName.optional(),
});

const listener = z.looseObject({
  name: objectName,
  port: z.int(),
  protocol: z.string(),
  hostname: z
    .string()
    .regex(/^(\*\.)?[a-z0-9][a-z0-9.-]*$/, 'is not a host name that the Gateway API allows')
    .optional(),
  tls: z.looseObject({ mode: z.string().optional(), certificateRefs: z.array(reference).optional() }).optional(),
});

const conditions = z.array(z.looseObject({ type: z.string(), status: z.string(), message: z.string().optional() }));

export const gatewayClassSchema = z.looseObject({
  metadata,
  spec: z.looseObject({ controllerName: z.string(), parametersRef: reference.optional() }),
});

export const gatewaySchema = z.looseObject({
  metadata,
  spec: z.looseObject({
    gatewayClassName: objectName,
    listeners: z.array(listener),
    infrastructure: z.looseObject({ parametersRef: reference.optional() }).optional(),
  }),
  status: z.looseObject({ listeners: z.array(z.looseObject({ name: z.string(), conditions })).optional() }).nullish(),
});

const list = z.array(z.looseObject({})).optional();

const workload = z.looseObject({
  container: z
    .looseObject({
      image: z.string().optional(),
      volumeMounts: list,
      securityContext: z.looseObject({ runAsUser: z.int().optional(), runAsGroup: z.int().optional() }).optional(),
    })
    .optional(),
  pod: z.looseObject({ volumes: list, annotations: z.record(z.string(), z.string()).optional() }).optional(),
  strategy: z.looseObject({ type: z.string().optional() }).optional(),
  initContainers: list,
  patch: z.looseObject({ type: z.string().optional(), value: z.looseObject({}) }).optional(),
});

export const envoyProxySchema = z.looseObject({
  metadata,
  spec: z
    .looseObject({
      mergeGateways: z.boolean().optional(),
      mergeType: z.string().optional(),
      ipFamily: z.string().optional(),
      bootstrap: z
        .looseObject({ type: z.string().optional(), value: z.string().optional(), jsonPatches: list })
        .optional(),
      backendTLS: z.looseObject({ clientCertificateRef: reference.optional() }).optional(),
      provider: z
        .looseObject({
          type: z.string(),
          kubernetes: z
            .looseObject({
              envoyDeployment: workload.optional(),
              envoyDaemonSet: workload.optional(),
              envoyService: z
                .looseObject({ type: z.string().optional(), externalTrafficPolicy: z.string().optional() })
                .optional(),
            })
            .optional(),
        })
        .optional(),
    })
    .prefault({}),
});

export type GatewayClass = z.output<typeof gatewayClassSchema>;
export type Gateway = z.output<typeof gatewaySchema>;
export type GatewayListener = z.output<typeof listener>;
export type EnvoyProxy = z.output<typeof envoyProxySchema>;
export type ProxySpec = EnvoyProxy['spec'];
export type ProxyWorkload = z.output<typeof workload>;
export type ObjectReference = z.output<typeof reference>;

/** `NAMESPACE/NAME`. */
export const nameOf = ({ metadata }: Gateway | EnvoyProxy): string => `${metadata.namespace}/${metadata.name}`;

/** Where the Gateway's Envoy pods run, and with them firstflight's store and web app. */
export const podNamespaceOf = ({ edge }: { edge: { namespace?: string | undefined } }): string =>
  edge.namespace ?? 'envoy-gateway-system';
