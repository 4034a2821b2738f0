/** Compares what a release offers with the trail that its program left; see `programs/support/trail.ts`. */
import assert from 'node:assert/strict';
import { MANIFEST } from '../../../scripts/run.mjs';
import { compile, exportsOf, stringsOf } from './reports.mjs';

const WRONG_USAGE = 2;

/** The error codes of the `reports` that the program never saw thrown. */
export function unseenErrorCodes(reports, trail) {
  const { checker, sets } = compile([reports]);
  const symbol = exportsOf(checker, sets[0].get(MANIFEST.name)).find(({ name }) => name === 'AmqpErrorCode');
  const codes = stringsOf(checker.getDeclaredTypeOfSymbol(symbol));
  assert.notEqual(codes.length, 0, 'The reports list no error codes.');
  return codes.filter((code) => !trail.some(({ errorCode }) => errorCode === code));
}

/** The commands, each command's flags, and the exit codes that `help(...command)` lists and the program never met. */
export function untriedCommands(help, trail) {
  const runs = trail.filter(({ args }) => args !== undefined);
  const accepted = runs.filter(({ exitCode }) => exitCode !== WRONG_USAGE).map(({ args }) => args);
  const isOf = (command) => (args) => command.every((word, index) => args[index] === word);
  const withoutHelp = accepted.filter((args) => !args.includes('--help') && !args.includes('-h'));

  const overview = help();
  const commands = matches(section(overview, 'Commands'), /^ {2}([a-z-]+(?: [a-z-]+)*)/gm).map((c) => c.split(' '));
  const untried = commands.filter((command) => !withoutHelp.some(isOf(command))).map((command) => command.join(' '));

  for (const command of [[], ...commands]) {
    const rows = matches(section(help(...command), 'Options'), /^ {2}((?:-\w, )?--[a-z-]+)/gm);
    for (const flag of rows.flatMap((row) => row.split(', '))) {
      // Beside a request for help, other flags do nothing.
      const counted = ['--help', '-h'].includes(flag) ? accepted : withoutHelp;
      if (!counted.filter(isOf(command)).some((args) => args.includes(flag)))
        untried.push([...command, flag].join(' '));
    }
  }

  for (const code of matches(section(overview, 'Exit codes'), /(\d+)/g)) {
    if (!runs.some(({ exitCode }) => exitCode === Number(code))) untried.push(`exit code ${code}`);
  }
  return untried;
}

function section(help, title) {
  return help.split('\n\n').find((text) => text.startsWith(`${title}:`)) ?? '';
}

/** Help in another layout must fail the check, not empty it. */
function matches(text, pattern) {
  const found = [...text.matchAll(pattern)].map(([, match]) => match);
  assert.notEqual(found.length, 0, `The help has nothing like ${pattern} in "${text}".`);
  return found;
}
