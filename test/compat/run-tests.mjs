const TIMEOUT_MS = 300_000;
/** The summary when there were tests, and none was skipped. */
const ALL_PASSED = /\btests ([1-9]\d*)\n.*\n.*\bpass \1\n/;

/** Runs a script of `node:test` tests as a step in `folder`. */
export function runTests(folder, what, nodeArgs, env) {
  const command = [process.execPath, '--test-reporter=spec', ...nodeArgs];
  return folder.step(what, command, { env, prints: ALL_PASSED, timeoutMs: TIMEOUT_MS });
}
