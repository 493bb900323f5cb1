// The embedded store's engine with any arguments, and not confined: it stands in for a team's own ClickHouse.
import { loadEngine } from '../../store/embedded/server.ts';

const [library, ...args] = process.argv.slice(2);
const error = loadEngine(library)(args);
if (error) {
  console.error(error);
  process.exitCode = 1;
}
