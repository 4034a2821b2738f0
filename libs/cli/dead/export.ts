import { open, rename, rm, stat } from 'node:fs/promises';
import { messageOf } from '../../core/errors.js';
import { CommandError, EXIT_CODE, usageError } from '../exit.js';

const WRITE_EVERY_BYTES = 256 * 1024;

/**
 * Gives `produce` a way to write lines to a new file, which only its owner can read. The file gets its name once it is whole
 * and on disk, so that no one purges on the strength of half an export. `produce` resolves with whether it is whole.
 */
export async function writeExportFile(
  file: string,
  produce: (write: (line: string) => Promise<void> | void) => Promise<boolean>,
): Promise<void> {
  await refuseExisting(file);
  const partial = `${file}.${process.pid}.partial`;
  const failed = (error: unknown): never => {
    throw new CommandError(EXIT_CODE.badFile, `Can't write the file: ${messageOf(error)}`);
  };
  const handle = await open(partial, 'wx', 0o600).catch(failed);
  let pending = '';
  const flush = () => {
    const text = pending;
    pending = '';
    return handle.appendFile(text).catch(failed);
  };
  try {
    if (!(await produce((line) => ((pending += `${line}\n`).length >= WRITE_EVERY_BYTES ? flush() : undefined))))
      return;
    await flush();
    await handle.sync().catch(failed);
    await handle.close();
    // It may be another export's, whose messages have been purged since.
    await refuseExisting(file);
    await rename(partial, file).catch(failed);
  } finally {
    await handle.close();
    await rm(partial, { force: true });
  }
}

async function refuseExisting(file: string): Promise<void> {
  if (await stat(file).catch(() => undefined)) throw usageError('The file that --output names exists already');
}
