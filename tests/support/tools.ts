import { certutil, chromium, clickhouse, collector, envoy, firefox, ip, openssl } from '../../infra/tools/catalog.ts';
import { Toolbox } from '../../infra/tools/toolbox.ts';

/** Tests get every program through `toolbox.ensure`, which installs it or fails. */
export const toolbox = new Toolbox(process.env, (message) => console.error(message));

/** Installs the slow ones before any test's clock runs. */
export async function installTestTools() {
  const tools = [envoy, collector, clickhouse, chromium, firefox, certutil, openssl, ip];
  await Promise.all(tools.map((tool) => toolbox.ensure(tool)));
}
