// The embedded store's process: ClickHouse, listening on HTTP until stdin closes.
import { join } from 'node:path';
import { disableFileFunction, forbidCoreDumps, keepToFolder } from './confine.ts';
import { loadEngine } from './server.ts';

const [library, folder] = process.argv.slice(2) as [string, string];
const serve = loadEngine(library);
const statements = [
  disableFileFunction(folder),
  'SYSTEM START LISTEN HTTP',
  'SELECT count() FROM file(0, LineAsString) FORMAT Null',
];
forbidCoreDumps();
keepToFolder(folder);
const error = serve([
  'clickhouse',
  '--log-level=error',
  `--path=${join(folder, 'data')}`,
  `--config-file=${join(folder, 'server.xml')}`,
  `--query=${statements.join('; ')}`,
]);
if (error) {
  console.error(error);
  process.exitCode = 1;
}
