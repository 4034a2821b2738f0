import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';
import { layers } from './scripts/eslint-layers.mjs';

const SPECS = ['**/*.spec.ts'];
const PAGE = 'libs/console/page/**/*.{ts,tsx}';
const NO_IO = 'A codec or a protocol touches no socket and no timer.';

export default defineConfig(
  globalIgnores(['dist', 'coverage', '.cache']),
  js.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { eqeqeq: 'error' } },
  { files: ['**/*.ts', PAGE], extends: [tseslint.configs.recommended] },
  {
    name: 'source',
    files: ['libs/**/*.ts', 'apps/**/*.ts'],
    ignores: SPECS,
    extends: [tseslint.configs.recommendedTypeCheckedOnly],
    languageOptions: { parserOptions: { project: 'tsconfig.json', tsconfigRootDir: import.meta.dirname } },
  },
  {
    name: `the console's page`,
    files: [PAGE],
    extends: [tseslint.configs.recommendedTypeCheckedOnly],
    languageOptions: {
      globals: globals.browser,
      parserOptions: { project: 'libs/console/page/tsconfig.json', tsconfigRootDir: import.meta.dirname },
    },
    rules: {
      'no-console': 'error',
      'no-restricted-imports': [
        'error',
        {
          patterns: [
            {
              regex: '^(?!preact|uplot$|\\./|\\.\\./(components/|screens/|lib/|(\\.\\./)?protocol))',
              message: 'The page runs in a browser, and shares only protocol.ts with the server.',
            },
          ],
        },
      ],
      'no-restricted-syntax': [
        'error',
        {
          selector: ':matches(Identifier, JSXIdentifier)[name=/(inner|outer|adjacent)HTML$/i]',
          message: `A message's content is text, never markup.`,
        },
      ],
    },
  },
  {
    files: ['**/*.ts', PAGE],
    rules: { '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }] },
  },
  {
    name: 'libraries',
    files: ['libs/**/*.ts'],
    ignores: [...SPECS, PAGE],
    plugins: { kit: { rules: { layers } } },
    rules: {
      'kit/layers': 'error',
      'no-console': 'error',
      'no-restricted-syntax': [
        'error',
        {
          selector: 'MetaProperty[meta.name="import"], Identifier[name=/^__(dirname|filename)$/]',
          message: 'The libraries are built as both CommonJS and ESM, and only one of them has this.',
        },
      ],
    },
  },
  {
    name: 'no I/O',
    files: ['libs/*/{codec,protocol}/**/*.ts'],
    ignores: SPECS,
    rules: {
      'no-restricted-imports': ['error', { patterns: [{ regex: '^node:(net|tls|timers)', message: NO_IO }] }],
      'no-restricted-globals': [
        'error',
        ...['setTimeout', 'setInterval', 'setImmediate'].map((name) => ({ name, message: NO_IO })),
      ],
    },
  },
  {
    name: 'tests',
    files: [...SPECS, 'test/**/*.ts'],
    rules: {
      '@typescript-eslint/no-explicit-any': 'off',
      'no-restricted-syntax': [
        'error',
        {
          selector: 'MemberExpression[object.name=/^(describe|it|test)$/][property.name="only"]',
          message: 'This switches the other tests off.',
        },
      ],
    },
  },
);
