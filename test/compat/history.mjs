import { spawnSync } from 'node:child_process';

const GIT_TIMEOUT_MS = 120_000;

/** Writes the files of `commit` into a tar `archive`. A clone that lacks the commit fetches it first. */
export function archiveCommit(repository, commit, archive) {
  const git = (...args) => {
    const env = { ...process.env, GIT_TERMINAL_PROMPT: '0' };
    const options = { cwd: repository, env, encoding: 'utf8', timeout: GIT_TIMEOUT_MS };
    const { status, stdout, stderr, error } = spawnSync('git', args, options);
    return { ok: status === 0, stdout: stdout?.trim(), problem: error?.message ?? stderr.trim() };
  };

  if (!git('cat-file', '-e', `${commit}^{commit}`).ok) {
    // A depth would make a full clone shallow.
    const depth = git('rev-parse', '--is-shallow-repository').stdout === 'true' ? ['--depth=1'] : [];
    const fetched = git('fetch', '--no-tags', ...depth, 'origin', commit);
    if (!fetched.ok) throw new Error(missing(commit, depth, fetched.problem));
  }
  const archived = git('archive', '--output', archive, commit);
  if (!archived.ok) throw new Error(`git can't archive ${commit}: ${archived.problem}`);
}

function missing(commit, depth, problem) {
  return [
    `The released commit ${commit} is not in this clone, and fetching it from origin failed:`,
    problem,
    `Get it with \`${['git fetch', ...depth, '<remote>', commit].join(' ')}\`, or use a clone with the whole history.`,
    'In GitHub Actions, give actions/checkout `fetch-depth: 0`.',
  ].join('\n');
}
