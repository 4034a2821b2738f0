import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import * as compile from '../../libs/runtime/plan/compile.js';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { latch, range, startJobs } from '../support/handlers.js';
import { inbox, isUnroutable } from '../support/inbox.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

jest.mock('../../libs/runtime/plan/compile.js', () => {
  const { compilePlan } = jest.requireActual('../../libs/runtime/plan/compile.js');
  return { compilePlan: jest.fn(compilePlan) };
});

const ignore = () => undefined;

describeBroker('subscribing and cancelling', () => {
  const [witness, proxy] = [useWitness(), useProxy()];

  it.each([
    ['queue', (name) => ({ queue: { name, messageTtlMs: 5 } })],
    ['exchange', (name, other) => ({ exchange: { name: other, type: 'fanout' } })],
  ])('a subscribe() whose %s the broker refuses leaves no trace', async (_, optionsOf) => {
    const [queue, exchange, other] = range(3).map(() => uniqueName('refused'));
    await witness.channel.assertExchange(other, 'direct');
    const jobs = await startJobs({ queue, exchange, routingKey: 'a' }, ignore, { ...NO_RETRIES, url: proxy().url });

    const refused = jobs.connection.subscribe({ queue, exchange, routingKey: 'b', ...optionsOf(queue, other) }, ignore);
    const accepted = jobs.connection.subscribe({ queue, exchange, routingKey: 'c' }, ignore);
    await expect(refused).rejects.toMatchObject({ code: 'TOPOLOGY_MISMATCH' });
    await accepted;
    proxy().cut();
    await until(() => jobs.connection.stats().reconnects === 2, 'the reconnects');
    await jobs.becomes('ready');

    await jobs.publisher.publish(exchange, 'a', 1);
    await jobs.reaches('handled', 1);
  });

  it('a queue keeps the options that a cancelled handler gave it', async () => {
    const [name, exchange] = [uniqueName('kept'), uniqueName('kept')];
    const { connection } = await startApp(NO_RETRIES);
    const first = await connection.subscribe({ queue: { name, maxLength: 9 }, exchange, routingKey: 'a' }, ignore);
    await connection.subscribe({ queue: name, exchange, routingKey: 'b' }, ignore);
    await first.cancel();

    expect((await connection.subscribe({ queue: name, exchange, routingKey: 'c' }, ignore)).state).toBe('consuming');
  });

  it("refuses an exchange's options that differ from those of another queue's handler, while that one is there", async () => {
    const name = uniqueName('shared');
    const { connection } = await startApp(NO_RETRIES);
    const subscribe = (type) => connection.subscribe({ queue: { temporary: true }, exchange: { name, type } }, ignore);
    const first = await subscribe('fanout');

    await expect(subscribe('topic')).rejects.toMatchObject({ code: 'CONFIG_INVALID' });
    await first.cancel();
    await expect(subscribe('topic')).rejects.toMatchObject({ code: 'TOPOLOGY_MISMATCH' });
  });

  it.each([
    ['alone on its queue', false, false],
    ['beside another handler', true, false],
    ['after a lost connection', false, true],
  ])('an ordered handler that is replaced mid-call keeps its order, %s', async (_, shared, cut) => {
    const [queue, exchange] = [uniqueName('order'), uniqueName('order')];
    const [trail, first] = [inbox(), latch()];
    const { connection } = await startApp({ ...NO_RETRIES, url: proxy().url });
    const handle = async (n) => {
      trail.add(`start ${n}`);
      await first.opened;
      trail.add(`end ${n}`);
    };
    const subscribe = () =>
      connection.subscribe({ queue, exchange, routingKey: 'a', orderBy: () => 1, prefetch: 2 }, handle);
    if (shared) await connection.subscribe({ queue, exchange, routingKey: 'b' }, ignore);
    const subscription = await subscribe();
    await witness.send(exchange, 'a', [1, 2, 3]);
    await trail.received(1);
    if (cut) {
      proxy().cut();
      await until(() => connection.stats().reconnects === 2, 'the reconnects');
    }

    await subscription.cancel();
    await subscribe();
    first.open();

    const order = cut ? [1, 1, 2, 3] : [1, 2, 3];
    expect(await trail.received(2 * order.length)).toEqual(order.flatMap((n) => [`start ${n}`, `end ${n}`]));
  });

  it("declares a topology's queue again after its handler is cancelled", async () => {
    const queue = uniqueName('listed');
    const jobs = await startJobs({ queue }, ignore, { ...NO_RETRIES, topology: { queues: [queue] } });
    await jobs.connection.subscription('Jobs.run').cancel();
    await witness.channel.deleteQueue(queue);

    await until(async () => !(await isUnroutable(jobs.publisher.sendToQueue(queue, 1))), 'the queue to be back');
  });

  it("runs a batch's item once more, whether its retry is asked for in the call or after it", async () => {
    const queue = uniqueName('batch');
    const options = {
      queue,
      ack: 'manual',
      batch: { size: 2, waitMs: 1_000 },
      retry: { delaysMs: [100], inPlace: true },
    };
    const handle = (_, [one, two]) => {
      if (one.attempt > 1) return one.ack();
      one.retry();
      setTimeout(() => two.retry(), 50);
    };
    const jobs = await startJobs(options, handle, NO_RETRIES);

    await witness.send('', queue, [1, 2]);
    await jobs.reaches('handled', 2);
    await jobs.connection.drain();

    expect(jobs.calls.map(({ payload }) => payload)).toEqual([[1, 2], [1], [2]]);
  });
});

describe('many subscriptions', () => {
  it('compile only their own queue', async () => {
    const { connection } = await startApp({ driver: new InMemoryBroker() });
    jest.mocked(compile.compilePlan).mockClear();

    for (const n of range(50)) await connection.subscribe({ queue: `q${n}`, exchange: { name: 'events' } }, ignore);

    const sizes = jest.mocked(compile.compilePlan).mock.calls.map(([, sources, all]) => sources.length + all.length);
    expect(Math.max(...sizes)).toBe(2);
  });
});

describe("a queue's options", () => {
  const start = (options) => startJobs(options, ignore, { driver: new InMemoryBroker() });
  const queue = (more) => ({ queue: { name: 'jobs', ...more } });
  const AT_LEAST_ONCE = {
    type: 'quorum',
    deadLetterExchange: 'dlx',
    arguments: { 'x-dead-letter-strategy': 'at-least-once' },
  };

  it.each([
    [queue({ type: 'quorum', maxLength: 2, overflow: 'reject-publish-dlx' }), "write 'reject-publish'"],
    [queue({ ...AT_LEAST_ONCE, overflow: 'drop-head' }), "unless overflow is 'reject-publish'"],
    [queue({ type: 'stream', messageTtlMs: 5, maxLength: 5 }), 'a stream has no messageTtlMs or maxLength'],
  ])('are refused where the broker would not honour them: %j', async (options, text) => {
    await expect(start(options)).rejects.toMatchObject({
      code: 'CONFIG_INVALID',
      message: expect.stringContaining(text),
    });
  });

  it.each([
    [queue({ deadLetterExchange: 'dlx' }), ["Set deadLetter: 'broker'"]],
    [{ ...queue({ deadLetterExchange: 'dlx' }), deadLetter: true }, []],
    [{ ...queue(AT_LEAST_ONCE), deadLetter: 'broker' }, ['ignores the at-least-once']],
    [{ ...queue({ type: 'quorum' }), exclusive: true }, ['singleActiveConsumer']],
    [{ ...queue({ type: 'quorum' }), orderBy: () => 1, maxRedeliveries: 50 }, ['after 14 redeliveries']],
  ])('get one warning where they may mislead: %j', async (options, texts) => {
    const { logs } = await start(options);

    const warnings = logs.filter(({ level }) => level === 'warn').map(({ message }) => message);
    expect(warnings).toEqual(texts.map((text) => expect.stringContaining(text)));
  });
});
