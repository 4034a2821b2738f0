import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { chmod, mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { basename, delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const INSTALL_TIMEOUT_MS = 15 * 60_000;
const CACHE = join(dirname(fileURLToPath(import.meta.url)), '..', '..', '.cache');

/**
 * A conda environment can't be moved, so each install goes to a folder of its own and is published by a symlink.
 * Of two concurrent installs the first link wins, and a half-finished one is never seen.
 */
export async function installFromCondaForge(title, name, version, flags = []) {
  const link = join(CACHE, `${title.toLowerCase()}-${version}`);
  if (existsSync(link)) return link;

  const conda = findConda();
  if (conda === undefined) throw new Error(`${title} ${version} can't be installed: no micromamba, mamba or conda.`);

  console.error(`Installing ${title} ${version} from conda-forge into .cache/ with ${conda}…`);
  await mkdir(CACHE, { recursive: true });
  const folder = await mkdtemp(`${link}-`);
  try {
    // So that a server which runs as another user can read it.
    await chmod(folder, 0o755);
    await createEnvironment(join(folder, 'env'), `${name}=${version}`, flags);
    await symlink(join(basename(folder), 'env'), link);
  } catch (error) {
    await rm(folder, { recursive: true, force: true });
    if (!existsSync(link))
      throw new Error(`${title} ${version} can't be installed. ${error.message}`, { cause: error });
  }
  return link;
}

export async function createEnvironment(prefix, spec, flags) {
  const source = ['--override-channels', '--channel', 'conda-forge', ...flags, spec];
  await promisify(execFile)(findConda(), ['create', '--yes', '--quiet', '--prefix', prefix, ...source], {
    timeout: INSTALL_TIMEOUT_MS,
  });
}

function findConda() {
  return ['micromamba', 'mamba', 'conda'].find(folderOnPath);
}

export function folderOnPath(program) {
  return (process.env.PATH ?? '').split(delimiter).find((folder) => existsSync(join(folder, program)));
}
