import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join, relative } from 'node:path';
import { MANIFEST, ROOT, runOrExit } from './run.mjs';

/**
 * Emits the declarations that users get, from today's sources, into a folder that goes when this process does.
 * Resolves with the folder, and with each entry point's `specifier` and declaration `file`.
 */
export async function emitDeclarations() {
  // Inside the checkout, so that their imports resolve.
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  const folder = mkdtempSync(join(ROOT, '.cache/declarations-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));

  const flags = ['-p', 'tsconfig.cjs.json', '--emitDeclarationOnly', '--noCheck', '--outDir', folder];
  await runOrExit(process.execPath, ['node_modules/typescript/bin/tsc', ...flags]);

  const entryPoints = Object.entries(MANIFEST.exports)
    .filter(([, conditions]) => conditions.require !== undefined)
    .map(([subpath, conditions]) => ({
      specifier: MANIFEST.name + subpath.slice(1),
      file: join(folder, relative('dist/cjs', conditions.require).replace(/\.js$/, '.d.ts')),
    }));
  return { folder, entryPoints };
}
