import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { typed } from 'nestjs-amqp-kit';
import { readEnvelope } from '../../libs/outbox/tables/envelope.js';
import { version1 } from '../../libs/outbox/tables/version-1.js';
import { describeDatabase, pool, uniqueSchema } from '../support/database.js';
import { until } from '../support/wait.js';
import { startInbox, startOutbox } from './scene.js';

const fixture = (name: string) => readFileSync(join(__dirname, '../fixtures/stored-format-v1-outbox', name), 'utf8');

const HEADERS = {
  big: 2n ** 60n,
  at: new Date(5_000),
  raw: Buffer.of(0, 255),
  zero: -0,
  short: typed('int16', 3),
  nested: { list: ['date', 1.5, null] },
};

async function restored() {
  const schema = uniqueSchema();
  await pool.query((fixture('tables.sql') + fixture('rows.sql')).replaceAll('"amqp_kit"', schema));
  return schema;
}

describeDatabase("version 1 of the outbox's tables", () => {
  it('is still made by the same statements', () => {
    const statements = ['CREATE SCHEMA IF NOT EXISTS "amqp_kit"', ...version1('"amqp_kit"')];
    expect(statements.map((statement) => `${statement};\n`).join('\n')).toBe(fixture('tables.sql'));
  });

  it('has its messages sent whole, each key in order', async () => {
    const app = await startOutbox({ schema: await restored() });
    await expect(app.outbox.flush()).rejects.toThrow('failed messages');
    expect(await app.outbox.failed()).toMatchObject([{ messageId: 'failed', orderKey: 'a', attempts: 4 }]);
    expect(app.arrived().sort()).toEqual(['due', 'ready', 'waiting']);
    await app.outbox.retry(['failed']);
    await app.outbox.flush();
    expect(app.arrived().slice(3)).toEqual(['failed', 'held']);
    expect(await app.outbox.stats()).toMatchObject({ pending: 0, scheduled: 1, failed: 0 });
    expect(app.broker.queue('out').messages.find(({ payload }) => payload === 'ready')).toMatchObject({
      properties: { messageId: 'ready', timestamp: new Date(9_000), deliveryMode: 2, priority: 2 },
      headers: { ...HEADERS, short: 3, zero: expect.closeTo(0) },
    });
  });

  it('has the envelope that is written today', async () => {
    const app = await startOutbox({ schema: await restored(), relay: { enabled: false } });
    await app.send('ready', { messageId: 'ready', timestamp: new Date(9_000), priority: 2, headers: HEADERS });
    const [stored, written] = (await app.rows()).filter((row) => row.message_id === 'ready');
    expect([JSON.parse(written.envelope), written.body]).toEqual([JSON.parse(stored.envelope), stored.body]);
    expect(readEnvelope(stored.envelope).properties.headers).toEqual(HEADERS);
  });

  it("has its ids known to a queue's handler, also one that was hashed", async () => {
    const app = await startInbox({}, () => undefined, { schema: await restored(), relay: { enabled: false } });
    for (const [n, id] of ['handled', 'nul\0', 'new'].entries()) app.deliver(n, id);
    await app.reaches('handled', 3);
    expect(app.calls).toEqual([2]);
  });

  it("has its offsets known to a stream's reader", async () => {
    const options = { queue: { name: 'in', type: 'stream' }, stream: { from: 'first' }, retry: undefined } as const;
    const app = await startInbox(options, () => undefined, { schema: await restored(), relay: { enabled: false } });
    for (const n of [0, 1]) app.deliver(n, '');
    await until(() => app.counts().handled === 2, 'both messages');
    expect(app.calls).toEqual([1]);
  });
});
