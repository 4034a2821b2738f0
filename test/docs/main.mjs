/** Compiles the manual's examples against the package's declarations, follows its links, and finds repeated tables. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { emitDeclarations } from '../../scripts/declarations.mjs';
import { checkExamples } from './examples.mjs';
import { checkLinks } from './links.mjs';
import { listPages, readPage } from './pages.mjs';
import { checkTables } from './tables.mjs';

/** Goes through the same check, which must find the lines marked WRONG and no others. */
const FAULTY = 'test/docs/faulty.md';

const pages = listPages().map((path) => readPage(path));
const checked = [...pages, readPage(FAULTY)];
const { entryPoints } = await emitDeclarations();
const found = [
  ...checkExamples(checked, entryPoints),
  ...checked.flatMap((page) => [...checkLinks(page), ...checkTables(page)]),
];

const problems = found.filter(({ path }) => path !== FAULTY);
for (const { path, line, message } of problems) console.error(`${path}:${line}: ${message}`);

const faultyLines = readFileSync(new URL('faulty.md', import.meta.url), 'utf8').split('\n');
assert.deepEqual(
  new Set(found.filter(({ path }) => path === FAULTY).map(({ line }) => line)),
  new Set(faultyLines.flatMap((text, index) => (text.includes('WRONG') ? [index + 1] : []))),
);

const examples = pages.flatMap((page) => page.examples);
console.log(`${pages.length} pages, ${examples.length} examples, ${problems.length} problems.`);
if (problems.length > 0) process.exitCode = 1;
