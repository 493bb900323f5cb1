// Runs the product's benchmarks, one at a time: `npm run bench`, or `npm run bench -- NAME [ARGUMENT…]` for one.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';

const names = readdirSync(import.meta.dirname)
  .filter((file) => file.endsWith('.ts') && !['run.ts', 'big-store.ts'].includes(file))
  .map((file) => file.slice(0, -3));
const [asked, ...args] = process.argv.slice(2);
if (asked !== undefined && !names.includes(asked)) {
  console.error(`There is no benchmark named ${asked}. There are: ${names.join(', ')}`);
  process.exit(2);
}
for (const name of asked === undefined ? names : [asked]) {
  console.log(`\n## ${name}`);
  const { status } = spawnSync(process.execPath, [join(import.meta.dirname, `${name}.ts`), ...args], {
    stdio: 'inherit',
  });
  if (status !== 0) process.exitCode = 1;
}
