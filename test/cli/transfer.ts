import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryFolder } from '../support/temporary-folder.js';
import { ROOT } from './install.js';
import { park } from './parked.js';
import type { Scene } from './scene.js';

const FIXTURE = join(ROOT, 'test/fixtures/export-v1/parked.jsonl');
const TEXT = readFileSync(FIXTURE, 'utf8');
const LINES = TEXT.trimEnd().split('\n');

export function transferTests(scene: Scene): void {
  const folder = temporaryFolder();
  let files = 0;
  function saved(content: string | Buffer): string {
    const file = join(folder, `${++files}.jsonl`);
    writeFileSync(file, content);
    return file;
  }

  it.concurrent('imports a file of version 1, and exports the very same bytes', async () => {
    const { dead, channel, count } = await park(scene, []);
    const output = join(folder, 'again.jsonl');

    expect((await dead('import', [FIXTURE, '--dry-run'])).stdout).toBe(`Would import 3 parked messages of 'work'.\n`);
    expect(await dead('import', [FIXTURE, '--json'])).toMatchObject({ code: 0, json: { action: 'import', count: 3 } });

    expect((await dead('export')).stdout).toBe(TEXT);
    expect(await dead('export', ['--output', output, '--key', '*.us.*'])).toMatchObject({ code: 0, stdout: '' });
    expect([readFileSync(output, 'utf8'), statSync(output).mode & 0o777]).toEqual([`${LINES[1]}\n`, 0o600]);
    expect(await dead('export', ['-o', output])).toMatchObject({ code: 2, stderr: expect.stringContaining('exists') });
    expect(readdirSync(folder).filter((name) => name.endsWith('.partial'))).toEqual([]);
    expect(await count('work.dead')).toBe(3);
    const [first, second] = [await channel.get('work.dead'), await channel.get('work.dead')];
    expect(first.content.toString()).toBe('{"id":9007199254740993,"name":"Zoë"}');
    expect(first.properties).toMatchObject({ timestamp: 1772357400, headers: { 'amqp-kit-exchange': 'orders' } });
    expect(second.content).toEqual(Buffer.from([0xff, 0, 1, 2]));
    expect(second.properties.headers).toMatchObject({ uint32: 4e9, decimal: { value: { places: 2, digits: 1234 } } });
  });

  it.concurrent('takes the file from stdin, as editors save it', async () => {
    const { start, dead } = await park(scene, []);
    const { run, ended } = start('import', ['-']);

    run.child.stdin.end(`\ufeff${LINES[0]}\r\n\r\n  \t${LINES[1]} \r\ufeff${LINES[2]}`);

    expect(await ended).toMatchObject({ code: 0 });
    expect((await dead('export')).stdout).toBe(TEXT);
  });

  it.concurrent('names the line that is wrong, and sends nothing', async () => {
    const { dead, count } = await park(scene, []);
    const third = (line: string) => `${LINES[0]}\r\n\r\n${line}\n`;
    const cases: [string | Buffer, string][] = [
      [third(LINES[1].slice(0, 90)), 'Line 3: it is not valid JSON'],
      [third(LINES[1].replace('"value":200', '"value":256')), 'Line 3: headers.uint8.value must be a whole number'],
      [third(LINES[0].replace('acme', 'x'.repeat(140_000))), 'Line 3: its headers have more than'],
      [Buffer.from(`${LINES[2]}\n${LINES[0]}`, 'latin1'), 'Line 2: it is not UTF-8 text'],
      [Buffer.from(TEXT, 'utf16le'), 'Line 1: it is not UTF-8 text'],
    ];

    for (const [content, problem] of cases) {
      const run = await dead('import', [saved(content)]);
      expect(run).toMatchObject({ code: 6, stderr: expect.stringContaining(problem) });
      expect(run.stderr).toContain('Nothing was imported');
    }

    expect(await dead('import', [join(folder, 'missing')])).toMatchObject({ code: 6 });
    expect(await count('work.dead')).toBe(0);
  });

  it.concurrent('declares a dead queue that is missing, but only for a queue that exists', async () => {
    const { url, channel } = await scene.vhost();
    const importing = () => scene.kit(['dead', 'import', 'other', FIXTURE, '--url', url]);

    expect(await importing()).toMatchObject({ code: 4, stderr: expect.stringContaining('no such queue') });
    await channel.assertQueue('other');
    expect(await importing()).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('3 messages of another queue'),
    });

    expect((await channel.checkQueue('other.dead')).messageCount).toBe(3);
  });

  it.concurrent('says how far it came when the broker refuses a message', async () => {
    const { url, channel } = await scene.vhost();
    await channel.assertQueue('work.dead', { maxLength: 2, arguments: { 'x-overflow': 'reject-publish' } });

    const run = await scene.kit(['dead', 'import', 'work', FIXTURE, '--url', url]);

    expect(run).toMatchObject({ code: 4, stderr: expect.stringContaining('Every message before line 3 is parked') });
  });
}
