import fc from 'fast-check';
import { defineMessage } from 'nestjs-amqp-kit';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { z } from 'zod';
import { startScene } from '../flow/scene.js';
import { startApp } from '../support/app.js';
import { alwaysFails, startJobs } from '../support/handlers.js';

const DAY = 86_400_000;
const delays = { name: 'shop' };
const start = (root = {}, options = {}, handle?) => startScene(options, handle, { delays, ...root });
const payloadsOf = ({ calls }) => calls.map(({ payload }) => payload);

describe('a delayed publish', () => {
  it('arrives at its time to the millisecond, whatever the delay', async () => {
    const { publisher, broker, calls } = await start();
    const arrivesOnTime = async (delayMs: number) => {
      await publisher.sendToQueue('jobs', delayMs, { delayMs });
      await broker.advance(delayMs - 1);
      expect(calls).toEqual([]);
      await broker.advance(1);
      expect(calls.splice(0)).toMatchObject([{ payload: delayMs, context: { attempt: 1 } }]);
    };
    const examples = [1, 249, 250, 251, 30 * DAY].map((ms) => [ms] as [number]);
    await fc.assert(fc.asyncProperty(fc.integer({ min: 1, max: 30 * DAY }), arrivesOnTime), {
      seed: 1,
      numRuns: 20,
      examples,
    });
  });

  it(`can be tested here in an app that leaves it to its broker's scheduler`, async () => {
    const scene = await start({ delays: { scheduler: 'broker' } });
    await scene.publisher.sendToQueue('jobs', 1, { delayMs: DAY });

    await scene.broker.advance(DAY - 1);
    expect(scene.calls).toEqual([]);
    await scene.broker.advance(1);

    expect(payloadsOf(scene)).toEqual([1]);
  });

  it('overtakes longer delays, in at most 16 queues that start with the name', async () => {
    const scene = await start({ delays: { name: 'shop', maxMs: 3_650 * DAY } });
    const delaysMs = [400 * DAY, 5_000, DAY, 100, 4_999];
    const items = delaysMs.map((delayMs) => ({
      exchange: '',
      routingKey: 'jobs',
      payload: delayMs,
      options: { delayMs },
    }));
    await scene.publisher.publishAll(items);
    await scene.broker.advance(400 * DAY);

    expect(payloadsOf(scene)).toEqual(delaysMs.toSorted((a, b) => a - b));
    const ours = scene.broker.queueNames.filter((name) => !name.startsWith('jobs'));
    expect(ours).toHaveLength(15);
    expect(ours.filter((name) => !name.startsWith('shop.'))).toEqual([]);
  });

  it('takes a date, and a time in the past means now', async () => {
    const scene = await start();
    await scene.publisher.sendToQueue('jobs', 'later', { deliverAt: new Date(Date.now() + DAY) });
    await scene.publisher.sendToQueue('jobs', 'past', { deliverAt: new Date(0) });
    await scene.publisher.sendToQueue('jobs', 'negative', { delayMs: -5 });
    await scene.broker.advance(DAY - 1_000);
    expect(payloadsOf(scene)).toEqual(['past', 'negative']);
    await scene.broker.advance(1_000);
    expect(payloadsOf(scene)).toEqual(['past', 'negative', 'later']);
  });

  it('is confirmed with its own address, and shows in published() once, when it is due', async () => {
    const { publisher, broker } = await start({}, { exchange: 'orders' });
    for (const delayMs of [100, 5_300]) {
      expect(await publisher.publish('orders', 'remind', 1, { delayMs, messageId: 'a' })).toEqual({
        exchange: 'orders',
        routingKey: 'remind',
        messageId: 'a',
      });
      expect(broker.published()).toEqual([]);
      await broker.advance(delayMs);
      expect(broker.published()).toMatchObject([{ exchange: 'orders', routingKey: 'remind', payload: 1 }]);
      broker.clearPublished();
    }
  });

  it('is checked against its contract at the call, also by an asynchronous schema', async () => {
    const schema = z.object({ id: z.number() }).refine(async ({ id }) => id > 0);
    const contract = defineMessage({ exchange: 'orders', routingKey: 'remind', schema });
    const scene = await start({}, { exchange: 'orders' });
    await expect(scene.publisher.publish(contract, { id: 0 }, { delayMs: 500 })).rejects.toMatchObject({
      code: 'INVALID_MESSAGE',
    });
    await scene.publisher.publish(contract, { id: 1 }, { delayMs: 500 });
    await scene.broker.advance(500);
    expect(payloadsOf(scene)).toEqual([{ id: 1 }]);
  });

  it("passes the user's middleware and transformer once, and no default applies to the relay", async () => {
    const seen = [];
    const middleware = {
      publish: ({ exchange, headers }) => void (seen.push(`publish ${exchange}`), (headers.tenant = 'acme')),
      consume: ({ handler }, next) => (seen.push(`consume ${handler}`), next()),
    };
    const scene = await start(
      {
        middleware: [middleware],
        transformers: [{ outbound: (payload) => [payload] }],
        defaults: { rateLimit: { max: 1, perMs: DAY }, retry: false, prefetch: 1 },
      },
      { exchange: 'orders' },
    );
    await scene.publisher.publish('orders', 'remind', 1, { delayMs: 5_300 });
    await scene.broker.advance(5_300);

    expect(seen).toEqual(['publish orders', 'consume Jobs.run']);
    expect(scene.calls).toMatchObject([{ payload: [1], context: { headers: { tenant: 'acme' } } }]);
    expect(scene.types()).toEqual([]);
  });

  it('is relayed by a replica with consume: false', async () => {
    const { publisher, broker, calls } = await start({ consume: false });
    await publisher.sendToQueue('jobs', 1, { delayMs: 5_300 });
    await broker.advance(5_300);
    expect([broker.queue('jobs').messages.length, calls.length]).toEqual([1, 0]);
  });

  it('outlasts every replica, and a change of maxMs and of the queue type', async () => {
    const { app, publisher, broker } = await start();
    await publisher.sendToQueue('jobs', 'overdue', { delayMs: DAY + 1_300 });
    await publisher.sendToQueue('jobs', 'waiting', { delayMs: 16 * DAY + 200_000 });
    await app.close();
    await broker.advance(2 * DAY);

    const root = { driver: broker, delays: { name: 'shop', maxMs: 60_000 }, sideQueues: { type: 'classic' } };
    const next = await startJobs({ queue: 'jobs' }, undefined, root);
    await broker.advance(14 * DAY + 199_999);
    expect(payloadsOf(next)).toEqual(['overdue']);
    await broker.advance(1);
    expect(payloadsOf(next)).toEqual(['overdue', 'waiting']);
  });

  it('is not parked or dropped, however often the connection is lost under it', async () => {
    const scene = await start();
    await scene.publisher.sendToQueue('jobs', 1, { delayMs: 200 });
    for (let cut = 0; cut < 25; cut++) {
      await scene.broker.idle();
      scene.broker.disconnect();
    }
    await scene.broker.advance(200, { timeoutMs: 10_000 });
    expect(payloadsOf(scene)).toEqual([1]);
  });

  it('waits out an alarm that begins before it is due', async () => {
    const scene = await start();
    await scene.publisher.sendToQueue('jobs', 1, { delayMs: 1_300 });
    scene.broker.block();
    const blocked = scene.broker.advance(2_000, { timeoutMs: 100 });
    await expect(blocked).rejects.toThrow('shop.due is running');
    scene.broker.unblock();
    await scene.broker.advance(2_000);
    expect([payloadsOf(scene), scene.types()]).toEqual([[1], []]);
  });

  it('is parked if the destination refuses it, and can be replayed', async () => {
    const scene = await start();
    scene.broker.nackNext(1, { routingKey: 'jobs' });
    await scene.publisher.sendToQueue('jobs', 1, { delayMs: 1_000, priority: 3 });
    await scene.broker.advance(1_000);
    expect(await scene.deadLetters.list('shop.due')).toMatchObject([{ routingKey: 'jobs', code: 'NACKED' }]);
    expect(scene.events).toMatchObject([{ type: 'parked', queue: 'shop.due' }]);

    await scene.deadLetters.replay('shop.due');
    await scene.broker.idle();
    expect(scene.calls).toMatchObject([{ payload: 1, context: { properties: { priority: 3 } } }]);
    expect(scene.calls[0].context.headers).toEqual({});
  });

  it('parks what else turns up in the due queue', async () => {
    const { broker, deadLetters } = await start();
    const headers = { 'amqp-kit-exchange': '', 'amqp-kit-routing-key': 'jobs', 'amqp-kit-due-at': 1 };
    broker.sendToQueue('shop.due', 1);
    broker.sendToQueue('shop.due', 2, { headers: { ...headers, 'amqp-kit-deferred': '{' } });
    await broker.idle();
    expect(await deadLetters.list('shop.due')).toMatchObject([
      { reason: 'invalid', error: expect.stringContaining('no delayed message') },
      { reason: 'invalid', error: expect.stringContaining('amqp-kit-deferred') },
    ]);
  });

  it.each([
    [{ delayMs: 30 * DAY + 1 }, 'delays.maxMs'],
    [{ deliverAt: new Date(Date.now() + 31 * DAY) }, 'delays.maxMs'],
    [{ delayMs: NaN }, 'delayMs must be'],
    [{ delayMs: '5' }, 'delayMs must be'],
    [{ deliverAt: new Date('never') }, 'deliverAt must be'],
    [{ deliverAt: 5 }, 'deliverAt must be'],
    [{ delayMs: 5, deliverAt: new Date() }, 'not both'],
    [{ delayMs: 5, priority: 256 }, 'priority must be'],
    [{ delayMs: 5, expiration: 1e12 }, 'expiration must be'],
    [{ delayMs: 5, headers: { CC: 'one' } }, 'headers.CC must be'],
  ])('is refused at the call with %j', async (options, text) => {
    const { publisher } = await start();
    await expect(publisher.sendToQueue('jobs', 1, options)).rejects.toMatchObject({
      code: 'INVALID_MESSAGE',
      message: expect.stringContaining(text),
    });
  });

  it('is refused for a key that no broker takes, and for a request', async () => {
    const { publisher, rpc } = await start();
    await expect(publisher.sendToQueue('q'.repeat(256), 1, { delayMs: 5 })).rejects.toThrow('at most 255 bytes');
    await expect(rpc.request('', 'jobs', 1, { delayMs: 5 })).rejects.toThrow(`a request can't be delayed`);
  });

  it.each([{ delayMs: 0 }, { deliverAt: new Date() }])('needs the delays option for %j', async (options) => {
    const { publisher } = await startApp({ driver: new InMemoryBroker() });
    await expect(publisher.sendToQueue('jobs', 1, options)).rejects.toMatchObject({
      code: 'CONFIG_INVALID',
      message: expect.stringContaining('the delays option'),
    });
  });

  it.each([
    [{ delays: {} }, {}, 'delays.name'],
    [{ delays: { name: 'n'.repeat(245) } }, {}, 'leaves no room'],
    [{ subscriptions: { 'shop.due': { enabled: false } } }, {}, 'names no handler'],
    [{}, { queue: 'shop.due' }, 'belongs to the delays option'],
  ])('refuses to boot with %j and %j', async (root, options, text) => {
    await expect(start(root, options, alwaysFails)).rejects.toThrow(text);
  });
});
