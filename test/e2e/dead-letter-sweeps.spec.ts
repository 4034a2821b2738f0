import { AmqpError } from 'nestjs-amqp-kit';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { LONGEST_HOLD_MS } from '../../libs/runtime/admin/sweep.js';
import { REAL_TIME } from '../../libs/runtime/support/clock.js';
import { itOver091, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { driver } from '../support/driver.js';
import { alwaysFails, range, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useWitness } from '../support/witness.js';
import { stage } from '../testing/stage.js';

const OURS = { 'x-queue-type': 'quorum', 'x-delivery-limit': 2 ** 31 - 1 };
const payloads = (letters) => letters.map(({ payload }) => payload);

/** The driver, as for a user whom the broker lets neither look at a queue nor declare it. */
const withoutTopology = {
  name: driver.name,
  schemes: driver.schemes,
  async connect(options, events) {
    const connection = await driver.connect(options, events);
    const refuse = () => Promise.reject(new AmqpError('ACCESS_REFUSED', 'No configure permission'));
    Object.assign(connection.topology!, { findQueue: refuse, declareQueue: refuse });
    return connection;
  },
};

afterEach(() => jest.restoreAllMocks());

describeBroker('a sweep of a dead queue', () => {
  const witness = useWitness();

  async function parked(count: number, deadOptions: object = { arguments: OURS }) {
    const queue = uniqueName('jobs');
    await witness.channel.assertQueue(queue);
    await witness.channel.assertQueue(`${queue}.dead`, deadOptions);
    await witness.send('', `${queue}.dead`, range(count));
    return queue;
  }

  async function takeAll(queue: string, count: number): Promise<number[]> {
    const taken = [];
    await witness.holds(queue, count);
    await witness.channel.consume(queue, (message) => message && taken.push(JSON.parse(message.content)), {
      noAck: true,
    });
    await until(() => taken.length === count, 'every message');
    return taken;
  }

  it('keeps the order of thousands, of which it replays some', async () => {
    const queue = await parked(7_000);
    const { deadLetters } = await startApp();
    const filter = ({ payload }) => payload % 7 === 0;

    expect(await deadLetters.summary(queue)).toMatchObject([{ count: 7_000 }]);
    expect(await deadLetters.replay(queue, { filter })).toBe(1_000);

    expect(await takeAll(queue, 1_000)).toEqual(range(1_000).map((n) => n * 7));
    expect(await takeAll(`${queue}.dead`, 6_000)).toEqual(range(7_000).filter((n) => n % 7 !== 0));
  }, 90_000);

  it.each([
    ['may count it', {}],
    ['may not count it', { driver: withoutTopology }],
  ])('ends while replayed messages come back, for a user who %s', async (_, options) => {
    const queue = await parked(20);
    const jobs = await startJobs({ queue, retry: false }, alwaysFails);
    const { deadLetters } = await startApp(options);
    let sent = 0;
    // Each is back before the next one goes.
    const edit = async () => void (await jobs.reaches('parked', sent++));

    expect(await deadLetters.replay(queue, { edit })).toBe(20);

    await witness.holds(`${queue}.dead`, 20);
  });

  it('replays each message once when two run at once', async () => {
    const queue = await parked(1_500);
    const apps = [await startApp(), await startApp()];

    const counts = await Promise.all(apps.map(({ deadLetters }) => deadLetters.replay(queue)));

    expect(counts[0] + counts[1]).toBe(1_500);
    expect((await takeAll(queue, 1_500)).sort((a, b) => a - b)).toEqual(range(1_500));
    expect(await witness.count(`${queue}.dead`)).toBe(0);
  });

  it.each([
    ['ours', OURS, 6],
    ['one with a low delivery limit', { 'x-queue-type': 'quorum', 'x-delivery-limit': 2 }, undefined],
  ])('takes what it holds anew before the consumer timeout, on a queue of %s', async (_, table, deliveries) => {
    const queue = await parked(60, { arguments: table });
    const { deadLetters } = await startApp();
    let skippedMs = 0;
    jest.spyOn(REAL_TIME, 'now', 'get').mockImplementation(() => performance.now() + skippedMs);
    const seen = [];
    const filter = ({ payload }) => {
      seen.push(payload);
      if (payload % 10 !== 9) return false;
      skippedMs += LONGEST_HOLD_MS;
      return true;
    };

    expect(await deadLetters.replay(queue, { filter })).toBe(6);

    expect(seen).toEqual(range(60));
    const left = await deadLetters.list(queue);
    expect(payloads(left)).toEqual(range(60).filter((n) => n % 10 !== 9));
    expect(left[0].headers['x-delivery-count']).toBe(deliveries);
  });

  // Over AMQP 1.0 every reader is a consumer.
  itOver091(`doesn't make an auto-delete queue go`, async () => {
    const queue = await parked(20, { autoDelete: true });
    const { deadLetters } = await startApp();

    for (let round = 0; round < 2; round++) expect(payloads(await deadLetters.list(queue))).toEqual(range(20));
  });
});

describe('the dead-letter tools on the test broker', () => {
  it('count, sum up, edit and replay', async () => {
    const broker = new InMemoryBroker({ realTime: false });
    const check = ({ amount }) => (amount < 0 ? Promise.reject(new Error(`Amount ${amount} is negative`)) : undefined);
    const { connection, deadLetters, handled } = await stage({ retry: { delaysMs: [1_000] } }, check, { broker });
    for (const amount of [-1, -2, -3]) broker.sendToQueue('jobs', { amount });
    await broker.idle();
    expect(await connection.depth('jobs')).toEqual({ ready: 0, consumers: 1, retrying: 3, parked: 0 });
    await broker.advance(1_000);

    const [group] = await deadLetters.summary('jobs');
    const edit = ({ payload }) => ({ payload: { amount: -payload.amount } });
    await deadLetters.replay('jobs', { filter: { group: group.id }, limit: 2, edit, ratePerSecond: 1_000 });
    await broker.idle();

    expect(group).toMatchObject({ error: 'Amount * is negative', count: 3 });
    expect(handled().slice(6)).toEqual([{ amount: 1 }, { amount: 2 }]);
    expect(await connection.depth('jobs')).toMatchObject({ retrying: 0, parked: 1 });
  });
});
