import js from '@eslint/js';
import { importX } from 'eslint-plugin-import-x';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';

const libraries = ['model', 'certs', 'proxy', 'collector', 'probes', 'queries', 'infra'];
const filesOf = (folders) => folders.map((folder) => `${folder}/**/*.ts`);

/** A library imports itself and the model; nothing imports the tests. */
const zones = [
  ...libraries.map((folder) => ({
    target: `./${folder}`,
    from: [...libraries, 'app', 'tests'].filter((other) => other !== folder && other !== 'model').map((o) => `./${o}`),
  })),
  { target: './app', from: './tests' },
  { target: ['./tests/e2e', './tests/long'], from: [...libraries, 'app'].map((folder) => `./${folder}`) },
];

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
    files: filesOf([...libraries, 'app']),
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      'import-x/no-cycle': ['error', { ignoreExternal: true }],
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/no-misused-promises': 'error',
      '@typescript-eslint/await-thenable': 'error',
      '@typescript-eslint/explicit-module-boundary-types': 'error',
    },
  },
  {
    files: filesOf(libraries),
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
  { files: filesOf(['tests', 'benchmarks']), rules: { '@typescript-eslint/no-explicit-any': 'off' } },
);
