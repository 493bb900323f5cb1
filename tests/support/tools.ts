import { apache, boringssl, loadGenerator } from '../../infra/tools/bench.ts';
import * as catalog from '../../infra/tools/catalog.ts';
import { gnutls, haproxy, oldestEnvoy, python } from '../../infra/tools/edge.ts';
import { otherEngines } from '../../infra/tools/engines.ts';
import { linkTool, promtool } from '../../infra/tools/links.ts';
import { pandas } from '../../infra/tools/pandas.ts';
import { Toolbox } from '../../infra/tools/toolbox.ts';
import { validators } from '../../infra/tools/validators.ts';

/** Tests get every program through `toolbox.ensure`, which installs it or fails. */
export const toolbox = new Toolbox(process.env, (message) => console.error(message));

/** Installs the slow ones before any test's clock runs. */
export async function installTestTools() {
  const { envoy, edgeModule, collector, clickhouse, chromium, firefox, certutil, openssl, ip } = catalog;
  const product = [envoy, edgeModule, collector, clickhouse, chromium, firefox, certutil, linkTool, loadGenerator];
  const peers = [
    haproxy,
    oldestEnvoy,
    openssl,
    ip,
    gnutls,
    python,
    pandas,
    promtool,
    apache,
    boringssl,
    otherEngines.lts,
    ...validators,
  ];
  await Promise.all([...product, ...peers].map((tool) => toolbox.ensure(tool)));
}
