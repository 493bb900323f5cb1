import { serve } from './server.ts';

const [library, ...args] = process.argv.slice(2);
const error = serve(library!, args);
if (error) {
  console.error(error);
  process.exitCode = 1;
}
