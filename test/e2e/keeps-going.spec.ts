/** Inputs that once parked a good message or stopped a queue. */
import { AmqpError } from 'nestjs-amqp-kit';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { NO_RETRIES, startApp } from '../support/app.js';
import { cleanedUp, describeBroker, retryDelays, uniqueName } from '../support/broker.js';
import { alwaysFails, range, startJobs } from '../support/handlers.js';
import { handlers, inbox } from '../support/inbox.js';
import { until } from '../support/wait.js';
import { useWitness } from '../support/witness.js';

describe('while the broker takes no copies', () => {
  async function blockedWithBacklog(total: number, options, fails: (n: number) => boolean) {
    const driver = new InMemoryBroker();
    const handle = (n) => fails(n) && alwaysFails();
    const jobs = await startJobs({ queue: 'jobs', retry: false, ...options }, handle, { driver });
    driver.block();
    for (const n of range(total)) driver.sendToQueue('jobs', n);
    return Object.assign(jobs, { driver });
  }

  it.each([{}, { prefetch: 1 }, { orderBy: () => 'one key' }])('the good messages drain: %j', async (options) => {
    const jobs = await blockedWithBacklog(1_000, options, (n) => n % 20 === 0);

    await jobs.reaches('handled', 950);
    expect(jobs.counts()).toMatchObject({ state: 'consuming', awaitingCopy: 50 });
    jobs.driver.unblock();
    await jobs.reaches('parked', 50);

    expect(jobs.calls).toHaveLength(1_000);
    expect(jobs.counts().awaitingCopy).toBeUndefined();
  });

  it('the failed messages that are held have a bound', async () => {
    const jobs = await blockedWithBacklog(3_000, { prefetch: 300 }, () => true);

    await until(() => jobs.counts().awaitingCopy >= 1_000, 'the bound');
    await jobs.driver.idle();

    expect(jobs.driver.queue('jobs').unacked).toBeLessThanOrEqual(1_300);
    jobs.driver.unblock();
    await jobs.reaches('parked', 3_000);
  });
});

describeBroker('a queue keeps going', () => {
  const witness = useWitness();

  it("with a message that comes back through the user's own delay queue, under another key", async () => {
    const [exchange, back, queue, delay] = range(4).map(() => uniqueName('detour'));
    const seen = inbox();
    const topology = {
      queues: [
        { name: queue, deadLetterExchange: '', deadLetterRoutingKey: delay },
        { name: delay, messageTtlMs: 1, deadLetterExchange: back, deadLetterRoutingKey: 'again' },
      ],
      bindings: [{ exchange: back, routingKey: 'again', queue }],
    };
    const run = (_, context) => (context.headers['x-death'] ? seen.add(context) : alwaysFails());
    const common = { exchange, queue, retry: false, deadLetter: 'broker' };
    const providers = [
      handlers({
        created: [{ ...common, routingKey: 'order.{id}.created' }, run],
        paid: [{ ...common, routingKey: 'order.*.paid' }, alwaysFails],
      }),
    ];
    const { publisher } = await startApp({ topology }, { providers });

    await publisher.publish(exchange, 'order.7.created', 1);

    expect(await seen.received(1)).toMatchObject([{ exchange, routingKey: 'order.7.created', params: { id: '7' } }]);
  });

  it.each([
    [() => true, 2],
    [undefined, 1],
  ])('when retry.when wants an AmqpError retried, and only then: %p', async (when, calls) => {
    const queue = uniqueName('when');
    const fail = () => Promise.reject(new AmqpError('UNROUTABLE', 'nobody listens yet'));
    const jobs = await startJobs({ queue, retry: { delaysMs: retryDelays(1), when } }, fail, NO_RETRIES);

    await jobs.publisher.sendToQueue(queue, 1);
    await jobs.reaches('parked', 1);

    expect(jobs.calls).toHaveLength(calls);
  });

  it('with a handler on its dead queue, which counts its own attempts', async () => {
    const queue = uniqueName('billing');
    const [dead, seen] = [cleanedUp(`${queue}.dead`), inbox()];
    const triage = (_, { attempt, headers }) => {
      seen.add([attempt, headers['amqp-kit-error']]);
      if (attempt === 1) alwaysFails();
    };
    const providers = [
      handlers({ triage: [{ queue: dead, retry: { delaysMs: [1] } }, triage], charge: [{ queue }, alwaysFails] }),
    ];
    const { publisher } = await startApp({ defaults: { retry: false } }, { providers });

    await publisher.sendToQueue(queue, 1);

    expect(await seen.received(2)).toEqual([1, 2].map((attempt) => [attempt, 'out of stock']));
    await startJobs({ queue: dead }, undefined, NO_RETRIES);
  });

  // The broker looks at its consumer timeout only once a minute. The chaos suite has one that looks more often.
  describe('when messages wait in the process for most of the consumer timeout', () => {
    const queueOf = () => ({ name: uniqueName('timeout'), arguments: { 'x-consumer-timeout': 800 } });

    it('it hands them back, takes fewer, and keeps their order and their attempts', async () => {
      const queue = queueOf();
      const retry = { delaysMs: [50, 50] };
      const jobs = await startJobs({ queue, orderBy: () => 'one key', retry }, alwaysFails, NO_RETRIES);
      const statuses = [];
      jobs.connection.status$.subscribe((status) => statuses.push(status));

      await witness.send('', queue.name, range(12));
      await until(() => jobs.calls.some(({ context }) => context.redelivered), 'a hand-back');
      await until(() => witness.count(queue.name), 'messages to stay in the broker');
      await jobs.reaches('parked', 12);

      const calls = jobs.calls.map(({ payload, context }) => [payload, context.attempt]);
      expect(calls).toEqual(range(12).flatMap((n) => [1, 2, 3].map((attempt) => [n, attempt])));
      expect(statuses).toEqual(['ready']);
    });

    it('a delay that is longer than the timeout still ends', async () => {
      const queue = queueOf();
      const jobs = await startJobs({ queue, retry: { delaysMs: [1_200], inPlace: true } }, alwaysFails, NO_RETRIES);

      await witness.send('', queue.name, [1]);
      await jobs.reaches('parked', 1);

      expect(jobs.calls.map(({ context }) => [context.attempt, context.redelivered])).toEqual([
        [1, false],
        [2, true],
      ]);
    });
  });
});
