/** A build is `{ name, tarball, api }`: the package as users get it, and the folder of its API reports. */
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../scripts/run.mjs';
import { Folder, INSTALL_TIMEOUT_MS } from '../install/folder.mjs';
import { pack } from '../install/tarball.mjs';
import { archiveCommit } from './history.mjs';

const CACHE = join(ROOT, '.cache/compat');

export async function buildToday(sandbox) {
  return { name: 'today', tarball: await pack(sandbox), api: join(ROOT, 'api') };
}

/** Builds a commit once, with its own build script and the checkout's tools. */
export async function buildRelease(sandbox, commit) {
  const name = commit.slice(0, 7);
  const cached = join(CACHE, commit);
  if (!existsSync(cached)) {
    mkdirSync(CACHE, { recursive: true });
    const work = mkdtempSync(join(CACHE, 'building-'));
    try {
      const result = await build(sandbox, commit, join(work, name));
      // Renamed last, so that an interrupted build is never taken for a whole one.
      if (!existsSync(cached)) renameSync(result, cached);
    } finally {
      rmSync(work, { recursive: true, force: true });
    }
  }
  const tarball = readdirSync(cached).find((file) => file.endsWith('.tgz'));
  return { name, tarball: join(cached, tarball), api: join(cached, 'api') };
}

async function build(sandbox, commit, path) {
  const source = new Folder(sandbox, path);
  const result = `${path}-built`;
  for (const folder of [path, result]) mkdirSync(folder);
  archiveCommit(ROOT, commit, `${path}.tar`);
  await source.step('its sources unpack', ['tar', '-xf', `${path}.tar`]);
  symlinkSync(join(ROOT, 'node_modules'), join(path, 'node_modules'));
  const command = ['npm', 'pack', '--ignore-scripts=false', '--pack-destination', result];
  await source.step('npm pack', command, { timeoutMs: INSTALL_TIMEOUT_MS });
  renameSync(join(path, 'api'), join(result, 'api'));
  return result;
}
