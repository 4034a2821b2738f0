import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { handlers, inbox, isUnroutable } from '../support/inbox.js';
import { useObserver } from '../support/observer.js';
import { until } from '../support/wait.js';

describeBroker('topology', () => {
  const observer = useObserver();

  it.each([
    ['a bare name', {}, {}],
    ['a quorum queue', { type: 'quorum' }, { 'x-queue-type': 'quorum' }],
    [
      'every limit',
      {
        messageTtlMs: 2_419_200_000,
        expiresMs: 600_000,
        maxLength: 5,
        maxLengthBytes: 500,
        overflow: 'reject-publish',
      },
      {
        'x-message-ttl': 2_419_200_000,
        'x-expires': 600_000,
        'x-max-length': 5,
        'x-max-length-bytes': 500,
        'x-overflow': 'reject-publish',
      },
    ],
    [
      'a single active consumer and a dead-letter exchange',
      { singleActiveConsumer: true, deadLetterExchange: 'amq.fanout', deadLetterRoutingKey: 'k' },
      { 'x-single-active-consumer': true, 'x-dead-letter-exchange': 'amq.fanout', 'x-dead-letter-routing-key': 'k' },
    ],
    ['a raw argument from the environment', { arguments: { 'x-message-ttl': '60000' } }, { 'x-message-ttl': 60_000 }],
  ])('declares %s just as another client does', async (_, options: any, table) => {
    const name = uniqueName('queue');
    const got = inbox();
    await startApp(NO_RETRIES, { providers: [handlers({ on: [{ queue: { name, ...options } }, got.add] })] });
    expect(await observer.accepts((spare) => spare.assertQueue(name, { durable: true, arguments: table }))).toBe(true);
    await observer.send('', name, 1);
    expect(await got.received(1)).toEqual([1]);
  });

  it('gives defaults.queueType only to queues that can have it, and serves a priority queue by priority', async () => {
    const [plain, urgent] = ['plain', 'urgent'].map(uniqueName);
    const got = inbox();
    const { publisher, connection } = await startApp({
      ...NO_RETRIES,
      defaults: { retry: false, queueType: 'quorum' },
      topology: { queues: [plain, { name: urgent, maxPriority: 9 }] },
    });
    const quorum = { arguments: { 'x-queue-type': 'quorum' } };
    expect(await observer.accepts((spare) => spare.assertQueue(plain, quorum))).toBe(true);
    await connection.subscribe({ queue: { temporary: true } }, got.add);

    for (const priority of [1, 9, 5]) await publisher.sendToQueue(urgent, priority, { priority });
    await connection.subscribe({ queue: urgent }, got.add);
    expect(await got.received(3)).toEqual([9, 5, 1]);
  });

  it('takes a temporary queue away with the app', async () => {
    const Handlers = handlers({ on: [{ exchange: uniqueName('events'), queue: { temporary: true } }] });
    const { app, connection, publisher } = await startApp({}, { providers: [Handlers] });
    const { queue } = connection.subscription('Handlers.on');
    await publisher.sendToQueue(queue, 1);
    await app.close();

    const { publisher: other } = await startApp();
    await until(() => isUnroutable(other.sendToQueue(queue, 1)), 'the queue to go');
  });

  it("reads a bare name as the broker's exchange, or else as a new durable topic exchange", async () => {
    const [direct, fresh] = ['direct', 'fresh'].map(uniqueName);
    await observer.channel.assertExchange(direct, 'direct', { durable: false });
    const got = inbox();
    const queue = { temporary: true };
    const Handlers = handlers({
      direct: [{ exchange: direct, routingKey: 'a.*', queue }, got.add],
      fresh: [{ exchange: fresh, queue }],
    });
    const { publisher } = await startApp({}, { providers: [Handlers] });

    expect(await observer.accepts((spare) => spare.assertExchange(fresh, 'topic', { durable: true }))).toBe(true);
    await expect(publisher.publish(direct, 'a.b', 1)).rejects.toMatchObject({ code: 'UNROUTABLE' });
    await publisher.publish(direct, 'a.*', 2);
    expect(await got.received(1)).toEqual([2]);
  });

  it("refuses handlers that don't fit the exchange that the broker has", async () => {
    const exchange = uniqueName('direct');
    await observer.channel.assertExchange(exchange, 'direct');
    const Handlers = handlers({ on: [{ exchange, queue: { temporary: true } }] });
    await expect(startApp({}, { providers: [Handlers] })).rejects.toThrow(/Handlers.on: .* needs a routingKey/);
  });

  it('names the handler and the argument of every mismatch, and deletes nothing', async () => {
    const [first, second] = ['first', 'second'].map(uniqueName);
    await observer.channel.assertQueue(first);
    await observer.channel.assertQueue(second, { maxLength: 5 });
    await observer.send('', first, 1);
    const Handlers = handlers({ one: [{ queue: { name: first, deadLetterExchange: 'x' } }], two: [{ queue: second }] });

    const boot = startApp({ ...NO_RETRIES, startup: { timeoutMs: 600_000 } }, { providers: [Handlers] });
    await expect(boot).rejects.toMatchObject({ code: 'TOPOLOGY_MISMATCH' });
    await expect(boot).rejects.toThrow(/Handlers.one: .*x-dead-letter-exchange[^]*Handlers.two: .*x-max-length/);
    expect(await observer.waiting(first)).toBe(1);
  });

  it.each(['check', 'skip'] as const)("uses a queue as it is in mode '%s', and creates none", async (mode) => {
    const [existing, missing] = ['existing', 'missing'].map(uniqueName);
    await observer.channel.assertQueue(existing, { maxLength: 5 });
    const got = inbox();
    const boot = (queue) =>
      startApp(
        { ...NO_RETRIES, topology: { mode } },
        { providers: [handlers({ on: [{ queue, deadLetter: false }, got.add] })] },
      );

    await (await boot(existing)).publisher.sendToQueue(existing, 1);
    expect(await got.received(1)).toEqual([1]);
    await expect(boot(missing)).rejects.toMatchObject({ code: 'NOT_FOUND', message: expect.stringContaining(missing) });
    expect(await observer.hasQueue(missing)).toBe(false);
  });
});
