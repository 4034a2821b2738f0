import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Call it where hooks may be defined: the folder goes in an `afterAll`. */
export function temporaryFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'amqp-kit-test-'));
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
