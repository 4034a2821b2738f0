import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { cleanedUp, describeBroker, retryDelays, uniqueName } from '../support/broker.js';
import { alwaysFails, startJobs } from '../support/handlers.js';
import { useWitness } from '../support/witness.js';

const fixture = (name: string) => readFileSync(join(__dirname, '../fixtures/stored-format-v1', `${name}.json`), 'utf8');

function captured(name: string) {
  const { properties, body } = JSON.parse(fixture(name));
  return { properties: Buffer.from(properties, 'base64'), body: Buffer.from(body, 'base64') };
}

describeBroker('the stored format, version 1', () => {
  const witness = useWitness();
  const origin = { exchange: 'fixture.orders', routingKey: 'order.eu.created' };
  const retry = { delaysMs: retryDelays(10) };

  it('goes on with a captured retry message where it left off', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue, retry });

    await witness.sendRaw('', `${queue}.retry.10`, captured('retry-message'));
    await jobs.reaches('handled', 1);

    expect(jobs.calls).toMatchObject([{ payload: { id: 7 }, context: { ...origin, attempt: 3 } }]);
  });

  it('lists and replays a captured parked message', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue, retry });
    await witness.sendRaw('', `${queue}.dead`, captured('parked-message'));
    await witness.holds(`${queue}.dead`, 1);

    expect(await jobs.deadLetters.list(queue)).toMatchObject([
      {
        ...origin,
        payload: { id: 7 },
        properties: { messageId: 'order-7' },
        headers: { tenant: 'acme', 'amqp-kit-user-id': 'guest' },
        attempts: 3,
        reason: 'failed',
        error: 'the bank is busy',
        stack: expect.stringContaining('at Billing.charge'),
        handler: 'Jobs.run',
        failedAt: expect.any(Date),
      },
    ]);
    await jobs.deadLetters.replay(queue);
    await jobs.reaches('handled', 1);
    expect(jobs.calls).toMatchObject([{ payload: { id: 7 }, context: { ...origin, attempt: 1 } }]);
  });

  it('writes the headers that the captured message has, with their types', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue, retry: false }, alwaysFails);
    const nextShape = async () =>
      Object.entries((await witness.take(`${queue}.dead`)).properties.headers)
        .map(([name, value]) => `${name}: ${typeof value}`)
        .sort();

    await witness.sendRaw('', `${queue}.dead`, captured('parked-message'));
    const stored = await nextShape();
    await witness.sendRaw('', queue, captured('retry-message'));
    await jobs.reaches('parked', 1);

    expect(await nextShape()).toEqual(stored);
  });

  it.each(['quorum', 'classic'])(
    'declares %s side queues with the recorded arguments, and the work queue with none',
    async (type) => {
      const queue = uniqueName('jobs');
      await startJobs({ queue, retry: { delaysMs: [1000] } }, undefined, { sideQueues: { type } });
      const recorded = JSON.parse(fixture('side-queues').replaceAll('<queue>', queue))[type];

      for (const [name, table] of Object.entries({ ...recorded, [queue]: {} })) {
        expect(await witness.exists(name)).toBe(true);
        // The broker refuses a declaration that differs.
        await witness.channel.assertQueue(name, { arguments: table });
      }
    },
  );

  it('uses a side queue that exists as it is, and leaves those of earlier delays alone', async () => {
    const queue = uniqueName('jobs');
    await witness.channel.assertQueue(`${queue}.dead`, { maxLength: 5 });
    await witness.channel.assertQueue(cleanedUp(`${queue}.retry.77`));
    const jobs = await startJobs({ queue, retry }, alwaysFails);

    await witness.send('', queue, ['a']);
    await jobs.reaches('parked', 1);

    expect(await witness.count(`${queue}.dead`)).toBe(1);
    expect(await witness.exists(`${queue}.retry.77`)).toBe(true);
  });
});
