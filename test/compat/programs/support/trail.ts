import { appendFileSync } from 'node:fs';

type Entry = { errorCode: string } | { args: string[]; exitCode: number | null };

/** Records an error that was thrown or a command that ran, as proof that the program met it. */
export function record(entry: Entry): void {
  appendFileSync(process.env.COMPAT_TRAIL!, `${JSON.stringify(entry)}\n`);
}
