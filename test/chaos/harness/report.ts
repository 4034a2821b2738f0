/** Times are never asserted. They go into a table that is printed at the end. */
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus, loadavg } from 'node:os';
import type { Accounts } from './ledger.js';
import { seed } from './random.js';

const rows: string[][] = [];

export const count = (value: number) => Math.round(value).toLocaleString('en-US');
export const ms = (value: number) => `${count(value)} ms`;

export function spread(timesMs: number[]): string {
  const sorted = timesMs.toSorted((a, b) => a - b);
  return `median ${ms(sorted[sorted.length >> 1])}, worst ${ms(sorted.at(-1)!)}`;
}

export function report(fault: string, accounts: Accounts, measured = ''): void {
  const { published, failed, parked, duplicates, lost } = accounts;
  const failures = Object.entries(failed).map(([code, times]) => `${count(times)} \`${code}\``);
  const counts = [parked.length, duplicates, lost.length].map(count);
  rows.push([fault, count(published), failures.join(', ') || '0', ...counts, measured]);
}

/** Also saves it to `CHAOS_REPORT_FILE`, from which test/docs/measure-faults.mjs takes it into the manual. */
export function printReport(brokerVersion: string): void {
  const head = ['Fault', 'Published', 'Failed publishes', 'Parked', 'Duplicates', 'Lost', 'Measured'];
  const table = [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`);
  const machine = `${availableParallelism()} cores (${cpus()[0].model}), load average ${loadavg()[1].toFixed(1)}`;
  const setting = `\`CHAOS_SEED=${seed}\`, RabbitMQ ${brokerVersion}, Node ${process.versions.node}, ${machine}.`;
  const text = [setting, '', ...table].join('\n');
  process.stdout.write(`\n${text}\n\n`);
  if (process.env.CHAOS_REPORT_FILE) writeFileSync(process.env.CHAOS_REPORT_FILE, text);
}
