import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join, posix } from 'node:path';
import ts from 'typescript';
import { MANIFEST, ROOT } from '../../scripts/run.mjs';
import { checkLinks } from '../docs/links.mjs';
import { readPage } from '../docs/pages.mjs';
import { Folder, INSTALL_TIMEOUT_MS } from './folder.mjs';

const BESIDE_THE_CODE = [
  'CHANGELOG.md',
  'CONTRIBUTING.md',
  'LICENSE',
  'README.md',
  'dist/esm/package.json',
  'package.json',
  ...filesIn(join(ROOT, 'docs')).map((path) => `docs/${path}`),
].sort();

/** Builds and packs the checkout, and resolves with the tarball's path. */
export async function pack(sandbox) {
  const command = ['npm', 'pack', '--ignore-scripts=false', '--pack-destination', sandbox.folder];
  await new Folder(sandbox, ROOT).step('npm pack', command, { timeoutMs: INSTALL_TIMEOUT_MS });
  return join(sandbox.folder, `${MANIFEST.name}-${MANIFEST.version}.tgz`);
}

export async function checkTarball(sandbox, tarball) {
  const checkout = new Folder(sandbox, ROOT);
  const tool = (name) => join(ROOT, 'node_modules/.bin', name);
  await checkout.step('the tarball unpacks', ['tar', '-xzf', tarball, '-C', sandbox.folder]);
  const unpacked = join(sandbox.folder, 'package');
  checkPages(unpacked);
  checkContents(unpacked);
  await checkout.step('publint', [tool('publint'), 'run', tarball, '--strict']);
  await checkout.step('arethetypeswrong', [tool('attw'), tarball, '--no-definitely-typed'], {
    prints: /No problems found/,
  });
}

/** Someone who reads the manual in node_modules has nothing but the tarball. */
function checkPages(folder) {
  const pages = filesIn(folder).filter((path) => path.endsWith('.md'));
  const problems = pages
    .flatMap((path) => checkLinks(readPage(path, readFileSync(join(folder, path), 'utf8')), folder))
    .map(({ path, line, message }) => `${path}:${line}: ${message}`);
  assert.ok(problems.length === 0, `The tarball has dead links:\n${problems.join('\n')}`);
  console.log(`ok the links of the tarball's ${pages.length} pages resolve inside it`);
}

function checkContents(folder) {
  const bins = Object.values(MANIFEST.bin);
  for (const bin of bins) {
    assert.equal(statSync(join(folder, bin)).mode & 0o111, 0o111, `${bin} isn't executable`);
    assert.match(readFileSync(join(folder, bin), 'utf8'), /^#!\/usr\/bin\/env node\n/);
  }

  const targets = Object.values(MANIFEST.exports).flatMap((to) => (to.import ? [to.import, to.require] : []));
  const needed = modulesReachedFrom([...bins, ...targets], folder);
  const others = filesIn(folder).filter((path) => !needed.has(path.replace(/\.d\.ts$/, '.js')));
  assert.deepEqual(others.sort(), BESIDE_THE_CODE, `The tarball holds what nothing imports: ${others.join(', ')}`);
  console.log(`ok the tarball holds the ${needed.size} modules that are imported, and an executable bin`);
}

function filesIn(folder) {
  return readdirSync(folder, { recursive: true }).filter((path) => statSync(join(folder, path)).isFile());
}

/** Follows the imports of each module's code and of its declarations. */
function modulesReachedFrom(entries, folder) {
  const modules = new Set(entries.map((path) => posix.normalize(path)));
  for (const path of modules) {
    const declarations = join(folder, path.replace(/\.js$/, '.d.ts'));
    for (const file of [join(folder, path), ...(existsSync(declarations) ? [declarations] : [])]) {
      for (const { fileName } of ts.preProcessFile(readFileSync(file, 'utf8'), true, true).importedFiles) {
        if (fileName.startsWith('.')) modules.add(posix.join(posix.dirname(path), fileName));
      }
    }
  }
  return modules;
}
