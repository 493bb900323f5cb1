import { type EnvoyPlan, pathFrom } from './envoy.ts';
import type { GatewayPlan } from './gateway.ts';

export interface TemplateValues {
  readonly hostname: string;
  readonly upstream: string;
  readonly edge: string;
  readonly web: string;
}

const scalar = (text: string): string => (/^\w[\w.:/-]*\w$/.test(text) ? text : JSON.stringify(text));

function commonSections(web: string): string {
  return `# The dashboard. On any address but loopback it needs token_env.
web:
  listen: ${web}

# Left out, ClickHouse runs embedded.
# store:
#   url: https://clickhouse.example.com:8443
#   user: firstflight
#   password_env: FIRSTFLIGHT_STORE_PASSWORD
`;
}

/** The config that `init` writes. */
export function configTemplate({ hostname, upstream, edge, web }: TemplateValues): string {
  return `# firstflight's config. Paths are relative to this file; docs/reference/config.md lists every key.

# The name that visitors use. Every certificate must cover it.
hostname: ${scalar(hostname)}

# The store, the logs and generated secrets.
data_dir: .firstflight

edge:
  listen: ${edge}
  # Your site, such as http://127.0.0.1:3000, or demo for the built-in test site.
  upstream: ${scalar(upstream)}
  # Behind a load balancer, turn this on at both ends, or all visitors count as one client.
  # proxy_protocol: true

# These are lab certificates, which no visitor trusts. Name your own before you take real traffic.
certificates:
  rsa: { chain: rsa/fullchain.pem, key: rsa/privkey.pem }
  ecdsa: { chain: ecdsa/fullchain.pem, key: ecdsa/privkey.pem }

experiment:
  name: ecdsa-rollout
  # Control takes what the other arms leave. In treatment, a client that cannot use ECDSA still gets RSA.
  arms:
    control: { certificates: [rsa] }
    treatment: { certificates: [rsa, ecdsa], percent: 0 }

${commonSections(web)}`;
}

/** The config that `init --envoy` writes into `home`. */
export function attachedTemplate({ file, workdir, sites, certificates }: EnvoyPlan, home: string, web: string): string {
  // YAML would read a name such as 1.5 or null as something else.
  const text = (value: string): string => (/^([\d.]+|true|false|null)$/i.test(value) ? `"${value}"` : scalar(value));
  const list = (values: readonly string[]): string => `[${[...new Set(values)].map(text).join(', ')}]`;
  const names = sites.flatMap((site) => site.names);
  const hostname = names.find((name) => !name.startsWith('*')) ?? names[0]!;
  const aliases = names.filter((name) => name !== hostname);
  const entries = Object.entries(certificates).map(([name, source]) => {
    const fields = Object.entries(source).flatMap(([key, value]) =>
      value === undefined ? [] : `${key}: ${text(key.endsWith('_env') ? value : pathFrom(home, value))}`,
    );
    const isLab = sites.some((site) => site.isLab && site.added === name);
    const comment =
      '  # A lab certificate, which no visitor trusts. Treatment gets no clients until you name your own.\n';
    return `${isLab ? comment : ''}  ${name}: { ${fields.join(', ')} }`;
  });
  const present = sites.flatMap((site) => site.present);
  return `# firstflight's config. Paths are relative to this file; docs/reference/config.md lists every key.

# The names that are split into arms and recorded. Envoy serves all others as it does today.
hostname: ${text(hostname)}
${aliases.length > 0 ? `aliases: ${list(aliases)}\n` : ''}
# The store, the logs and generated secrets.
data_dir: .firstflight

edge:
  # Your own Envoy's config, which firstflight never changes. After an edit, run attach again.
  envoy_config: ${text(pathFrom(home, file))}
  # Where Envoy runs. Relative paths in its config start here.
  envoy_workdir: ${text(pathFrom(home, workdir))}

certificates:
${entries.join('\n')}

experiment:
  name: ecdsa-rollout
  # Control has the certificates that are served today. In treatment, a client that cannot use ECDSA still gets RSA.
  arms:
    control: { certificates: ${list(present)} }
    treatment: { certificates: ${list([...present, ...sites.flatMap(({ added }) => added ?? [])])}, percent: 0 }

${commonSections(web)}`;
}

/** The config that `init --gateway` writes into `home`. */
export function gatewayTemplate({ file, hostname, present, added }: GatewayPlan, home: string): string {
  return `# firstflight's config. Paths are relative to this file; docs/reference/config.md lists every key.

# The name that is split into arms and recorded. The Gateway serves all others as it does today.
hostname: ${JSON.stringify(hostname)}

edge:
  # Your own resources, which firstflight never changes. Save them again before each attach.
  gateway: ${JSON.stringify(pathFrom(home, file))}
  # Where Envoy's pods run, if not here. Treatment's Secret must be in the same namespace.
  # namespace: envoy-gateway-system

certificates:
  rsa: { secret: ${present}, algorithm: RSA }
  # Create this Secret, or name your own. Until it is there, treatment gets no clients.
  ecdsa: { secret: ${added}, algorithm: ECDSA }

experiment:
  name: ecdsa-rollout
  # Control has the listener's own certificateRefs. In treatment, a client that cannot use ECDSA still gets RSA.
  arms:
    control: { certificates: [rsa] }
    treatment: { certificates: [rsa, ecdsa], percent: 0 }

# Left out, attach writes a ClickHouse for the cluster.
# store:
#   url: https://clickhouse.example.com:8443
#   user: firstflight_admin
#   password_env: FIRSTFLIGHT_ADMIN_PASSWORD
`;
}
