import assert from 'node:assert/strict';
import { existsSync, globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { packagePath, packageRoot } from '../../../infra/files.ts';
import { faultsIn, nodes, pages, parseMarkdown, textOf } from '../../support/docs.ts';

/** As GitHub makes them: a heading that comes again gets a number. */
function anchorsOf(page: string) {
  const slugs = nodes
    .filter((node) => node.page === page && node.type === 'heading')
    .map((heading) =>
      textOf(heading)
        .toLowerCase()
        .replace(/[^\p{L}\p{N} _-]/gu, '')
        .replaceAll(' ', '-'),
    );
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlier > 0 ? `${slug}-${earlier}` : slug;
  });
}

/** Each link within the project, with its target from the package's root. */
const linksAmong = (some: any[]) =>
  some
    .filter(({ url }) => url !== undefined && !/^\w+:/.test(url))
    .map(({ page, url, where }) => ({ where, target: url.startsWith('#') ? page + url : join(dirname(page), url) }));

function follow({ target }: { target: string }) {
  const [file, anchor] = target.split('#');
  assert.ok(existsSync(packagePath(file)), `there is no ${file}`);
  assert.ok(anchor === undefined || anchorsOf(file).includes(anchor), `${file} has no heading #${anchor}`);
}

test('every link in the docs leads to a file and a heading', async () => {
  assert.deepEqual(await faultsIn(linksAmong(nodes), follow), []);
});

test('so does every page that a message, a comment or a test names', async () => {
  const exclude = ['node_modules', '**/target', 'tests/fixtures'];
  const files = globSync('**/*.{ts,js,rs,go,sql,yml,yaml,html,md}', { cwd: packageRoot, exclude });
  const mentions = files.flatMap((where) =>
    (readFileSync(packagePath(where), 'utf8').match(/(?<!https?:\S*)\bdocs\/[\w/-]+\.md(#[\w-]+)?/g) ?? []).map(
      (target) => ({ where, target }),
    ),
  );
  assert.deepEqual(await faultsIn(mentions, follow), []);
});

test('every page is linked from another', () => {
  const linked = linksAmong(nodes).flatMap(({ where, target }) => {
    const [file] = target.split('#');
    return where.startsWith(`${file}:`) ? [] : [file];
  });
  assert.deepEqual(
    pages.filter((page) => page !== 'README.md' && !linked.includes(page)),
    [],
  );
});

test('a link to a missing file or heading is found', async () => {
  const text =
    '[a](gone.md)\n\n- [b](README.md#gone) `[c](code.md)` [d](README.md#firstflight) [e](https://example.com)';
  assert.deepEqual(await faultsIn(linksAmong(await parseMarkdown('page.md', text)), follow), [
    'page.md:1: there is no gone.md',
    'page.md:3: README.md has no heading #gone',
  ]);
});
