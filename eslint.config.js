import js from '@eslint/js';
import { importX } from 'eslint-plugin-import-x';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';

/** A folder imports only those in earlier rows. docs/internals/architecture.md has the same table. */
const layers = [
  ['model'],
  ['infra'],
  ['certs'],
  ['store'],
  ['queries'],
  ['experiment'],
  ['collector', 'proxy', 'probes'],
  ['bench'],
  ['app'],
];
const sources = layers.flat();
const libraries = sources.filter((folder) => folder !== 'app');
const filesOf = (folders) => folders.map((folder) => `${folder}/**/*.ts`);
const forbid = (target, from) => ({ target: `./${target}`, from: from.map((folder) => `./${folder}`) });

const zones = [
  ...layers.flatMap((row, index) =>
    row.map((folder) =>
      forbid(folder, [
        ...layers
          .slice(index)
          .flat()
          .filter((other) => other !== folder),
        'tests',
      ]),
    ),
  ),
  forbid('experiment/stages', ['experiment/verdict', 'experiment/rollout']),
  forbid('experiment/verdict', ['experiment/rollout']),
  forbid('proxy', ['experiment/verdict', 'experiment/rollout']),
  forbid('proxy/config', ['proxy/run']),
  forbid('tests/e2e', sources),
  forbid('tests/long', sources),
];

const clock = 'CallExpression[callee.object.name=/^(Date|performance)$/][callee.property.name="now"]';
const deadlineLoop = {
  selector: `:matches(ForStatement, WhileStatement, DoWhileStatement) > .test ${clock}`,
  message: 'Wait with until(), from infra/host/until.ts.',
};
const pemReader = {
  selector: ':matches(Literal[raw=/BEGIN |-BEGIN/], TemplateElement[value.raw=/BEGIN |-BEGIN/])',
  message: 'Read and write PEM with certs/pem.ts, or readCertificates() from certs/roots.ts.',
};

export default defineConfig(
  { ignores: ['**/target', '.firstflight'] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    plugins: { 'import-x': importX },
    settings: { 'import-x/extensions': ['.ts', '.js'], 'import-x/parsers': { '@typescript-eslint/parser': ['.ts'] } },
    languageOptions: { globals: { process: 'readonly' } },
    rules: { 'import-x/no-restricted-paths': ['error', { zones }], eqeqeq: 'error' },
  },
  {
    files: filesOf(sources),
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      'import-x/no-cycle': ['error', { ignoreExternal: true }],
      'no-restricted-syntax': ['error', deadlineLoop, pemReader],
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/no-misused-promises': 'error',
      '@typescript-eslint/await-thenable': 'error',
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }],
      '@typescript-eslint/explicit-module-boundary-types': 'error',
    },
  },
  { files: ['certs/pem.ts'], rules: { 'no-restricted-syntax': ['error', deadlineLoop] } },
  {
    files: filesOf(libraries),
    // The entry files of child processes.
    ignores: ['**/main.ts', '**/*-main.ts'],
    rules: {
      'no-console': 'error',
      'no-restricted-properties': [
        'error',
        ...['argv', 'env', 'exit', 'exitCode', 'stdout', 'stderr'].map((property) => ({
          object: 'process',
          property,
          message: 'Only app/ reads arguments or the environment, prints or exits.',
        })),
      ],
    },
  },
  { files: filesOf(['tests']), rules: { '@typescript-eslint/no-explicit-any': 'off' } },
);
