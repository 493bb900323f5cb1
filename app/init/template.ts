export interface TemplateValues {
  readonly hostname: string;
  readonly upstream: string;
  readonly edge: string;
  readonly web: string;
}

const scalar = (text: string): string => (/^\w[\w.:/-]*\w$/.test(text) ? text : JSON.stringify(text));

/** The config that `init` writes. */
export function configTemplate({ hostname, upstream, edge, web }: TemplateValues): string {
  return `# firstflight's config. Paths are relative to this file; docs/configuration.md lists every key.

# The name that visitors use. Every certificate must cover it.
hostname: ${scalar(hostname)}

# The store, the logs and generated secrets. Keep it out of version control.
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
    treatment: { certificates: [rsa, ecdsa], percent: 5 }

rollout:
  # The steps of rollout auto. The last keeps 5% on RSA, so that there is still something to compare with.
  stages: [1, 5, 25, 50, 95]
  # A small stage only has to rule out harm that matters at its size. Going past 50% takes the full margins.
  pace: risk
  # up takes the split back to 0 when treatment hurts visitors, whoever set it.
  guard: true

# The dashboard. On any address but loopback it needs token_env.
web:
  listen: ${web}

# Left out, ClickHouse runs embedded.
# store:
#   url: https://clickhouse.example.com:8443
#   user: firstflight
#   password_env: FIRSTFLIGHT_STORE_PASSWORD
`;
}
