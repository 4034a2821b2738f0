import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, runOrExit } from './run.mjs';

/** Installs a folder's dependencies unless an install has finished there. npm writes this file last. */
export async function ensureDependencies(folder = '.') {
  if (existsSync(join(ROOT, folder, 'node_modules/.package-lock.json'))) return;
  await runOrExit('npm', ['ci', '--include=dev', '--ignore-scripts', '--prefix', folder]);
}
