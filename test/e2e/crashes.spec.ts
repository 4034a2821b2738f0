import { describeBroker, uniqueName } from '../support/broker.js';
import { driver } from '../support/driver.js';
import { range, startJobs } from '../support/handlers.js';
import { mortal } from '../support/mortal.js';
import { until } from '../support/wait.js';
import { useWitness } from '../support/witness.js';

const never = () => new Promise(() => undefined);
const ROOT = { sideQueues: { type: 'classic' } } as const;
/** RabbitMQ 3.13 has no delivery limit unless it is given one. */
const LIMIT = process.env.RABBITMQ_VERSION?.startsWith('3.') ? { 'x-delivery-limit': 20 } : {};

describeBroker('a process that keeps dying', () => {
  const witness = useWitness();

  async function filled(type: string, payloads: unknown[], limit = LIMIT) {
    const queue = { name: uniqueName('crash'), type, arguments: type === 'quorum' ? limit : {} };
    await witness.channel.assertQueue(queue.name, { arguments: { 'x-queue-type': type, ...queue.arguments } });
    await witness.send('', queue.name, payloads);
    return queue;
  }

  /** Starts the app again and again, until the poison is parked and all else handled. */
  async function restartUntilParked(options, poison, total: number) {
    const handled = new Set();
    const done = async () => handled.size === total - 1 && (await witness.count(`${options.queue.name}.dead`)) > 0;
    for (let crashes = 0; crashes < 60; crashes++) {
      const process = mortal(driver);
      const handle = (payload) => {
        if (payload === poison) process.die();
        return process.dead ? never() : handled.add(payload);
      };
      const jobs = await startJobs(options, handle, { ...ROOT, ...process.options }).catch(() => undefined);
      await until(async () => process.dead || (await done()), 'a crash or the end');
      if (!process.dead) return { crashes, parked: await jobs.deadLetters.list(options.queue.name) };
      await jobs?.app.close();
    }
    throw new Error('The poison was never parked');
  }

  it.each([
    ['quorum', {}],
    ['classic', {}],
    ['quorum', { deadLetter: false, orderBy: () => 'one key' }],
  ])('just after its boot loses and parks nothing: %s %j', async (type, more) => {
    const options = { queue: await filled(type, range(40)), ...more };
    for (let start = 0; start < 25; start++) {
      const process = mortal(driver);
      const { app } = await startJobs(options, never, { ...ROOT, ...process.options });
      process.die();
      await app.close();
    }
    const jobs = await startJobs(options, undefined, ROOT);

    await until(() => new Set(jobs.calls.map(({ payload }) => payload)).size === 40, 'every message');
    expect(jobs.counts()).toMatchObject({ parked: 0, discarded: 0 });
  });

  it('parks the messages of an ordered queue before the broker would delete them', async () => {
    const options = { queue: await filled('quorum', range(40)), orderBy: () => 'one key' };
    for (let start = 0; start < 25; start++) {
      const process = mortal(driver);
      const { app } = await startJobs(options, never, { ...ROOT, ...process.options });
      process.die();
      await app.close();
    }
    const jobs = await startJobs(options, undefined, ROOT);
    const found = async () => [...jobs.calls, ...(await jobs.deadLetters.list(options.queue.name))];

    await until(async () => new Set((await found()).map(({ payload }) => payload)).size === 40, 'every message');
  });

  it.each(['classic', 'quorum'])('of one message parks it after maxRedeliveries, on a %s queue', async (type) => {
    const options = { queue: await filled(type, range(300)), maxRedeliveries: 4 };

    const { crashes, parked } = await restartUntilParked(options, 7, 300);

    expect(crashes).toBe(5);
    expect(parked).toMatchObject([{ payload: 7, reason: 'redelivered', routingKey: options.queue.name }]);
  });

  it("counts past the broker's delivery limit where maxRedeliveries is higher", async () => {
    const queue = await filled('quorum', range(40), { 'x-delivery-limit': 4 });

    const { crashes, parked } = await restartUntilParked({ queue, maxRedeliveries: 9 }, 0, 40);

    expect(crashes).toBe(10);
    expect(parked).toMatchObject([{ payload: 0 }]);
  });

  it('shows a moved message as redelivered, on its first attempt and with its own address', async () => {
    const [exchange, queue] = [uniqueName('crash'), uniqueName('crash')];
    const options = { exchange, routingKey: 'order.{id}', queue };
    const process = mortal(driver);
    const first = await startJobs(options, never, { ...ROOT, ...process.options });
    await first.publisher.publish(exchange, 'order.7', 1, { expiration: 60_000 });
    await first.reaches('inFlight', 1);
    process.die();

    const jobs = await startJobs(options, undefined, ROOT);
    await jobs.reaches('handled', 1);

    expect(jobs.calls[0].context).toMatchObject({ exchange, redelivered: true, attempt: 1, params: { id: '7' } });
    expect(jobs.calls[0].context.properties.expiration).toBe('60000');
  });

  it('keeps the order of a classic queue whose handler runs one message at a time', async () => {
    const options = { queue: await filled('classic', range(50)), concurrency: 1 };
    const process = mortal(driver);
    await (await startJobs(options, never, { ...ROOT, ...process.options })).reaches('inFlight', 1);
    process.die();
    await witness.holds(options.queue.name, 50);

    const jobs = await startJobs(options, undefined, ROOT);
    await jobs.reaches('handled', 50);

    expect(jobs.calls.map(({ payload }) => payload)).toEqual(range(50));
  });

  it.each([
    ['quorum', {}],
    ['quorum', { orderBy: () => 'one key' }],
    ['classic', { orderBy: () => 'one key' }],
  ])("doesn't hold another queue's deliveries against a message: %s %j", async (type, more) => {
    const queue = await filled(type, []);
    const source = uniqueName('crash');
    const route = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': queue.name };
    await witness.channel.assertQueue(source, { arguments: { 'x-queue-type': 'quorum', ...LIMIT, ...route } });
    await witness.send('', source, ['late']);
    for (let delivery = 0; delivery < 21; delivery++) await witness.takeAndDie(source);

    const jobs = await startJobs({ queue, ...more }, undefined, ROOT);

    await jobs.reaches('handled', 1);
  });
});
