import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { CHILD_ENV, compileProgram } from '../support/compile.js';
import { temporaryFolder } from '../support/temporary-folder.js';
import { useWitness } from '../support/witness.js';

const MIB = 1024 * 1024;
const COUNT = 12;

describeBroker('a process with a heap of 256 MB', () => {
  const witness = useWitness();
  const folder = temporaryFolder();
  let program: string;
  beforeAll(() => void (program = compileProgram(folder, 'test/e2e/small-heap-app')));

  /** JSON of `3 * items` bytes, which takes 20 times that once it is parsed. */
  const json = (items: number) => gzipSync(`[${'{},'.repeat(items - 1)}{}]`);

  async function run(body: Buffer, contentType: string, settings: { batch?: object; purge?: true } = {}) {
    const queue = uniqueName('jobs');
    const target = settings.purge ? `${queue}.dead` : queue;
    await witness.channel.assertQueue(target);
    const properties = { contentType, contentEncoding: 'gzip', headers: { 'amqp-kit-reason': 'failed' } };
    for (let sent = 0; sent < COUNT; sent++) witness.channel.sendToQueue(target, body, properties);
    await witness.channel.waitForConfirms();
    const args = [
      '--max-old-space-size=256',
      program,
      JSON.stringify({ url: brokerUrl, queue, count: COUNT, ...settings }),
    ];
    const { stdout } = await promisify(execFile)(process.execPath, args, { env: CHILD_ENV, timeout: 100_000 });
    expect(await witness.count(target)).toBe(0);
    return JSON.parse(stdout);
  }

  it.each([
    ['one by one', {}],
    ['as a batch', { batch: { size: COUNT, waitMs: 1_000 } }],
  ])(
    'handles a burst of 15 MiB JSON bodies %s',
    async (_, settings) => {
      const item = '{"id":123456,"name":"a truck in the north","position":[52.52,13.405]}';
      const items = Math.floor((15 * MIB) / (item.length + 1));
      const { lengths } = await run(gzipSync(`[${Array(items).fill(item).join()}]`), 'application/json', settings);
      expect(lengths).toEqual(Array(COUNT).fill(items));
    },
    120_000,
  );

  it('handles a burst of 100 MiB binary bodies without holding them all', async () => {
    const { lengths, peakMib } = await run(gzipSync(Buffer.alloc(100 * MIB)), 'application/octet-stream');
    expect(lengths).toEqual(Array(COUNT).fill(100 * MIB));
    expect(peakMib).toBeLessThan(800);
  }, 120_000);

  it('purges by reason messages whose payloads it could not hold', async () => {
    expect((await run(json(5 * MIB), 'application/json', { purge: true })).purged).toBe(COUNT);
  }, 120_000);
});
