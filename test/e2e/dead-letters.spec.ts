import { startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { range, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

const OURS = { 'x-queue-type': 'quorum', 'x-delivery-limit': 2 ** 31 - 1 };
const payloads = (letters) => letters.map(({ payload }) => payload);

describeBroker('AmqpDeadLetters', () => {
  const witness = useWitness();
  const proxy = useProxy();

  async function parked(count: number, deadArguments: object = OURS, options = {}) {
    const queue = uniqueName('jobs');
    await witness.channel.assertQueue(queue);
    await witness.channel.assertQueue(`${queue}.dead`, { arguments: deadArguments });
    await witness.send('', `${queue}.dead`, range(count), options);
    return queue;
  }

  it.each([
    ['a quorum queue of ours', OURS, 40, 8],
    ['a classic queue', { 'x-queue-type': 'classic' }, 40, 2],
    [`a quorum queue with the broker's default limit`, { 'x-queue-type': 'quorum' }, 36, 7],
    ['a quorum queue with a low limit', { 'x-queue-type': 'quorum', 'x-delivery-limit': 2 }, 12, 2],
  ])('lists %s again and again, and neither loses nor reorders', async (_, deadArguments, count, rounds) => {
    const queue = await parked(count, deadArguments);
    const { deadLetters } = await startApp();

    for (let round = 0; round < rounds; round++) {
      for (const limit of [3, 5 * round + 1]) {
        expect(payloads(await deadLetters.list(queue, { limit }))).toEqual(range(limit));
      }
      const filter = ({ payload }) => payload % 10 === round;
      expect(payloads(await deadLetters.list(queue, { limit: 2, filter }))).toEqual([round, round + 10]);
    }

    expect(payloads(await deadLetters.list(queue))).toEqual(range(count));
  });

  it('keeps the order of more than a thousand, when a short listing follows a long one', async () => {
    const queue = await parked(1030);
    const { deadLetters } = await startApp();

    expect(payloads(await deadLetters.list(queue, { limit: 1020 }))).toEqual(range(1020));
    expect(payloads(await deadLetters.list(queue, { limit: 1 }))).toEqual([0]);

    const left = [];
    await witness.channel.consume(`${queue}.dead`, (message) => message && left.push(JSON.parse(message.content)), {
      noAck: true,
    });
    await until(() => left.length === 1030, 'every message');
    expect(left).toEqual(range(1030));
  }, 90_000);

  it('keeps the order of what a purge leaves', async () => {
    const queue = await parked(100);
    const { deadLetters } = await startApp();

    expect(await deadLetters.purge(queue, { filter: ({ payload }) => payload % 2 === 1 })).toBe(50);

    expect(payloads(await deadLetters.list(queue))).toEqual(range(50).map((n) => n * 2));
  });

  it('lists 100 by default, and overlapping calls each see everything', async () => {
    const queue = await parked(120, {});
    const { deadLetters } = await startApp();

    const lists = await Promise.all(range(3).map(() => deadLetters.list(queue)));

    expect(lists.map(payloads)).toEqual(range(3).map(() => range(100)));
  });

  it('sends nothing elsewhere when it writes messages again to spare them the delivery limit', async () => {
    const bystander = uniqueName('bystander');
    const queue = await parked(
      2,
      { 'x-queue-type': 'quorum' },
      { CC: bystander, headers: { 'amqp-kit-error': 'old' } },
    );
    await witness.channel.assertQueue(bystander);
    const { deadLetters } = await startApp();

    for (let round = 0; round < 3; round++) {
      expect(await deadLetters.list(queue)).toMatchObject(range(2).map((payload) => ({ payload, error: 'old' })));
    }

    expect(await witness.count(bystander)).toBe(0);
  });

  it.each([
    ['throws', ({ payload }) => payload === 2 && JSON.parse('{')],
    ['is async', async () => false],
  ])('purges nothing, and keeps the order, with a filter that %s', async (_, filter) => {
    const queue = await parked(5, { 'x-queue-type': 'quorum' });
    const { deadLetters } = await startApp();

    for (let round = 0; round < 2; round++) await expect(deadLetters.purge(queue, { filter })).rejects.toThrow();

    expect(payloads(await deadLetters.list(queue))).toEqual(range(5));
  });

  it('filters, and replays to that queue alone with the original key and a fresh count', async () => {
    const [exchange, queue, other] = ['orders', 'jobs', 'other'].map(uniqueName);
    let broken = true;
    const jobs = await startJobs({ exchange, queue, retry: false }, (payload) => {
      if (broken) throw new Error(`no ${payload}`);
    });
    for (const key of ['eu.tea', 'us.tea', 'eu.rum']) await witness.send(exchange, key, [key], { messageId: key });
    await jobs.reaches('parked', 3);
    await witness.channel.assertQueue(other);
    await witness.channel.bindQueue(other, exchange, '#');
    const chosen = async (filter) => payloads(await jobs.deadLetters.list(queue, { filter })).join(' ');

    expect(await chosen({ routingKey: 'eu.*' })).toBe('eu.tea eu.rum');
    expect(await chosen({ error: /tea$/g, reason: 'failed', handler: 'Jobs.run' })).toBe('eu.tea us.tea');
    expect(await chosen({ messageId: 'us.tea', newerThanMs: 600_000 })).toBe('us.tea');
    expect(await chosen({ olderThanMs: 600_000 })).toBe('');
    broken = false;
    expect(await jobs.deadLetters.replay(queue, { limit: 1, filter: { error: 'tea' } })).toBe(1);
    await jobs.reaches('handled', 1);

    const { context } = jobs.calls[3];
    expect(context).toMatchObject({ exchange, routingKey: 'eu.tea', attempt: 1 });
    expect(context.headers).not.toHaveProperty('amqp-kit-error');
    expect(await chosen({})).toBe('us.tea eu.rum');
    expect(await witness.count(other)).toBe(0);
  });

  it('replays what the broker dead-lettered with the key that it recorded', async () => {
    const [exchange, name] = ['orders', 'jobs'].map(uniqueName);
    await witness.channel.assertQueue(`${name}.dead`);
    const queue = { name, deadLetterExchange: '', deadLetterRoutingKey: `${name}.dead` };
    const jobs = await startJobs(
      { exchange, queue, retry: false, deadLetter: 'broker', ack: 'manual' },
      (_, context) => (jobs.calls.length === 1 ? context.deadLetter() : context.ack()),
    );
    await witness.send(exchange, 'order.7', ['a']);
    await witness.holds(`${name}.dead`, 1);

    await jobs.deadLetters.replay(name);
    await jobs.reaches('handled', 1);

    expect(jobs.calls[1].context).toMatchObject({ exchange, routingKey: 'order.7' });
  });

  it('leaves the messages parked when the work queue is gone', async () => {
    const queue = await parked(5);
    await witness.channel.deleteQueue(queue);
    const { deadLetters } = await startApp();

    await expect(deadLetters.replay(queue)).rejects.toMatchObject({
      code: 'UNROUTABLE',
      message: expect.stringContaining(`there is no queue '${queue}'`),
    });

    expect(payloads(await deadLetters.list(queue))).toEqual(range(5));
  });

  it('loses nothing when the connection is cut during a replay', async () => {
    const queue = await parked(60);
    const { deadLetters } = await startApp({ url: proxy().url });

    const filter = ({ payload }) => (payload === 30 && proxy().cut(), true);
    await expect(deadLetters.replay(queue, { filter })).rejects.toMatchObject({ code: 'CONNECTION_LOST' });
    const seen = new Set();
    const { consumerTag } = await witness.channel.consume(queue, (m) => seen.add(JSON.parse(m.content)), {
      noAck: true,
    });

    await until(async () => (await deadLetters.replay(queue), seen.size === 60), 'every message');
    await witness.channel.cancel(consumerTag);
  });

  it('says what is wrong with a call', async () => {
    const queue = await parked(1);
    const { app, deadLetters } = await startApp();

    await expect(deadLetters.list(`${queue}.dead`)).rejects.toMatchObject({
      code: 'NOT_FOUND',
      message: expect.stringContaining(`without '.dead'`),
    });
    await expect(deadLetters.purge(queue, { filter: { routingkey: 'a' } })).rejects.toMatchObject({
      code: 'CONFIG_INVALID',
    });
    await app.close();
    await expect(deadLetters.list(queue)).rejects.toMatchObject({ code: 'CLOSED' });
    expect(await witness.count(`${queue}.dead`)).toBe(1);
  });
});
