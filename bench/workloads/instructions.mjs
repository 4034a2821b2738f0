/** Counts instructions with Valgrind's callgrind. The counts repeat far better than times, but leave out the kernel. */
import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const outputOf = (pid) => join(tmpdir(), `amqp-kit-callgrind.${pid}`);
const tell = (...command) => execFileSync('vgdb', [`--pid=${process.pid}`, ...command], { stdio: 'ignore' });

/** The `fork` options that run Node under callgrind. Node gets one thread, so that it compiles at the same points. */
export function underCallgrind(nodeFlags) {
  const flags = [
    ...['--tool=callgrind', '--quiet', '--instr-atstart=no', `--callgrind-out-file=${outputOf('%p')}`],
    // A run is too short for the optimizing compiler's own work to vanish in it.
    ...['--toggle-collect=v8::internal::Compiler::CompileOptimized*', '--collect-atstart=yes'],
  ];
  return { execPath: 'valgrind', execArgv: [...flags, process.execPath, '--single-threaded', ...nodeFlags] };
}

/** The function that it returns stops counting and gives the count. */
export function startCounting() {
  tell('instrumentation', 'on');
  return () => {
    tell('dump');
    tell('instrumentation', 'off');
    return Number(/^totals: (\d+)/m.exec(readFileSync(`${outputOf(process.pid)}.1`, 'utf8'))[1]);
  };
}

export function removeOutput(pid) {
  for (const suffix of ['', '.1']) rmSync(outputOf(pid) + suffix, { force: true });
}
