import { AmqpError } from '../../../core/errors.js';
import { Log } from '../../support/log.js';
import { StreamInspector } from './inspector.js';
import { Partition } from './partition.js';

const newPartition = () => new Partition('stream', 'Reader.read', { singleActive: true }, new Log(console));

it('keeps its place when the attach of an earlier receiver finishes late', async () => {
  const partition = newPartition();
  let answer!: (offset: bigint) => void;
  const slow = new Promise<bigint>((resolve) => (answer = resolve));
  const stale = partition.attach({} as any, { load: () => slow, save() {} });
  await partition.attach({} as any, { load: () => -1n, save() {} });
  partition.cursor.begin({ offset: 0n } as any);

  answer(-1n);

  await expect(stale).rejects.toMatchObject({ code: 'CLOSED' });
  partition.cursor.pass({ offset: 1n } as any);
  expect(partition.cursor.done).toBe(-1n);
});

it(`doesn't take a replica that is lost while it looks for the end for a recreated stream`, async () => {
  const lost = new AmqpError('CONNECTION_LOST', 'the node went silent');
  let end!: (error: AmqpError) => void;
  const receiver = { closed: new Promise((resolve) => (end = resolve)), stop: async () => end(lost), async close() {} };
  const connection: any = { open: true, openReceiver: async () => receiver };
  jest.useFakeTimers();

  const outcome = newPartition()
    .attach(new StreamInspector(connection, 'stream'), { load: () => 7n, save() {} })
    .catch((error) => error);
  await jest.runAllTimersAsync();
  jest.useRealTimers();

  expect(await outcome).toBe(lost);
});
