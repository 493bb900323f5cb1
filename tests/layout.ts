// The rules that ESLint cannot state: sibling folders, at any depth, form no import cycle, and an exported name means
// one thing.
import { globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';
import { packageRoot } from '../infra/files.ts';

/** Each source file, with the names that it exports and the files that it imports, types and `import()` included. */
function readSources() {
  const files = globSync('*/**/*.ts', { cwd: packageRoot, exclude: ['node_modules', 'tests', '**/target'] });
  return files.map((file) => {
    const text = readFileSync(join(packageRoot, file), 'utf8');
    const { importedFiles } = ts.preProcessFile(text);
    const exported = text.matchAll(/^export (?:async )?(?:function\*?|const|class|interface|type) (\w+)/gm);
    const paths = importedFiles.map(({ fileName }) => fileName).filter((path) => path.startsWith('.'));
    return {
      file,
      names: [...exported].map(([, name]) => name),
      imports: paths.map((path) => join(dirname(file), path)),
    };
  });
}

/** The imports that lie on a cycle of sibling folders, one for each pair of folders. */
export function folderCycles(sources) {
  const edges = new Map();
  for (const { file, imports } of sources) {
    for (const imported of imports) {
      const [from, to] = [dirname(file).split('/'), dirname(imported).split('/')];
      const fork = from.findIndex((name, depth) => name !== to[depth]);
      if (fork === -1 || fork === to.length) continue;
      const [a, b] = [from, to].map((folders) => folders.slice(0, fork + 1).join('/'));
      edges.set(a, (edges.get(a) ?? new Map()).set(b, `${file} imports ${imported}`));
    }
  }
  const reaches = (from, to) => {
    const seen = new Set([from]);
    for (const folder of seen) for (const next of edges.get(folder)?.keys() ?? []) seen.add(next);
    return seen.has(to);
  };
  return [...edges].flatMap(([a, targets]) => [...targets].filter(([b]) => reaches(b, a)).map(([, why]) => why));
}

/** The names that two files export. The browser's code is a program of its own, which can import no other. */
export function sharedNames(sources) {
  const exports = sources.flatMap(({ file, names }) => [...new Set(names)].map((name) => ({ file, name })));
  return [...Map.groupBy(exports, ({ file, name }) => `${name} ${file.startsWith('app/web/client/')}`).values()]
    .filter((same) => same.length > 1)
    .map((same) => `${same[0].name}, in ${same.map(({ file }) => file).join(' and ')}`);
}

if (process.argv[1] === import.meta.filename) {
  const sources = readSources();
  const faults = [
    ...folderCycles(sources).map((why) => `A cycle of folders: ${why}`),
    ...sharedNames(sources).map((where) => `One name for two things: ${where}`),
  ];
  for (const fault of faults) console.error(fault);
  process.exitCode = faults.length > 0 ? 1 : 0;
}
