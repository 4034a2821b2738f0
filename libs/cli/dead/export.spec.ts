import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryFolder } from '../../../test/support/temporary-folder.js';
import { writeExportFile } from './export.js';

describe('an export file', () => {
  const folder = temporaryFolder();

  it(`doesn't replace one that has appeared meanwhile`, async () => {
    const file = join(folder, 'billing.jsonl');

    const exporting = writeExportFile(file, async (write) => {
      await write('ours');
      writeFileSync(file, 'theirs');
      return true;
    });

    await expect(exporting).rejects.toThrow('exists already');
    expect([readFileSync(file, 'utf8'), readdirSync(folder)]).toEqual(['theirs', ['billing.jsonl']]);
  });
});
