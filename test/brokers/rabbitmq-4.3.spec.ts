/** Where RabbitMQ 4.3 differs from 4.2 over AMQP 0-9-1, as its source has it. */
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { startApp } from '../support/app.js';
import { alwaysFails, latch, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { deliver, type Heard, useScriptedBroker } from './scripted-broker.js';

describe('RabbitMQ 4.3, scripted', () => {
  const broker = useScriptedBroker('RabbitMQ', '4.3.0');
  const root = (options = {}) => ({ url: broker().url, driver: amqp091(), ...options });

  it('is asked for nothing that it denies by default', async () => {
    await startJobs({ exchange: 'orders', queue: { temporary: true } }, undefined, root());
    await startJobs({ queue: 'jobs' }, undefined, root());

    const declared = broker().heard('queue.declare');
    expect(declared.length).toBeGreaterThan(2);
    expect(declared.filter(({ durable, exclusive, passive }) => !durable && !exclusive && !passive)).toEqual([]);
    expect(broker().heard('basic.qos')).toMatchObject([{ global: false }, { global: false }]);
  });

  it('refuses a transient queue by closing a connection, which is not the one that consumes', async () => {
    const refusal =
      'INTERNAL_ERROR - Feature `transient_nonexcl_queues` is deprecated.\nBy default, this feature is not';
    broker().on('queue.declare', ({ durable, agree, closeConnection }) =>
      durable ? agree() : closeConnection(541, refusal),
    );
    const jobs = await startJobs({ queue: 'jobs' }, undefined, root());

    const subscribing = jobs.connection.subscribe({ queue: { name: 'brief', durable: false } }, () => undefined);

    await expect(subscribing).rejects.toThrow('Make it durable, or temporary: true');
    expect(jobs.connection.stats().reconnects).toBe(0);
    expect(broker().heard('basic.consume')).toHaveLength(1);
  });

  describe('as its verdict on a kind of declaration changes', () => {
    const brief = { queue: { name: 'brief', durable: false }, retry: false, deadLetter: false } as const;
    const dropConnections = () => {
      for (const heard of broker().heard('connection.open')) heard.closeConnection(320, 'CONNECTION_FORCED');
    };
    const refuseWhere = (name: string, refuses: (heard: Heard) => boolean) =>
      broker().on(name, (heard) => (refuses(heard) ? heard.closeConnection(541, 'deprecated') : heard.agree()));
    const KINDS = [
      ['a transient queue', brief, 'queue.declare', ({ queue }: Heard) => queue === 'brief'],
      [
        'an exchange type',
        { exchange: { name: 'hashed', type: 'x-consistent-hash' }, routingKey: '1', queue: 'hashed' },
        'exchange.declare',
        ({ type }: Heard) => type === 'x-consistent-hash',
      ],
      [
        'a master locator',
        { queue: { name: 'placed', arguments: { 'x-queue-master-locator': 'min-masters' } } },
        'queue.declare',
        ({ queue }: Heard) => queue === 'placed',
      ],
    ] as const;

    it.each(KINDS)('is asked afresh about %s on each new connection', async (_, options, method, matches) => {
      const jobs = await startJobs({ queue: 'jobs' }, undefined, root());
      await jobs.connection.subscribe({ ...options, name: 'odd' }, () => undefined);
      const odd = () => jobs.connection.stats().subscriptions.odd;

      refuseWhere(method, matches);
      dropConnections();
      await until(
        () => /^odd: .*deprecated/.test(odd().error ?? '') && jobs.counts().state === 'consuming',
        'the refusal',
      );
      expect(jobs.connection.stats().reconnects).toBe(2);

      refuseWhere(method, () => false);
      dropConnections();
      await until(() => odd().state === 'consuming', 'the subscription to come back');
      expect(jobs.connection.stats().reconnects).toBe(4);
    });

    it('is asked again when the first of a kind was refused for a reason of its own', async () => {
      broker().on('queue.declare', (heard) => {
        if (heard.queue === 'other') heard.refuse(406, `PRECONDITION_FAILED - inequivalent arg 'durable'`);
        else if (heard.queue === 'brief') heard.closeConnection(541, 'deprecated');
        else heard.agree();
      });
      const jobs = await startJobs({ queue: 'jobs' }, undefined, root());

      const outcomes = await Promise.allSettled(
        ['other', 'brief'].map((name) =>
          jobs.connection.subscribe({ ...brief, queue: { name, durable: false } }, () => undefined),
        ),
      );

      expect(outcomes).toMatchObject([
        { reason: { code: 'TOPOLOGY_MISMATCH' } },
        { reason: { code: 'PRECONDITION_FAILED' } },
      ]);
      expect(jobs.connection.stats().reconnects).toBe(0);
    });
  });

  it('gets unstarted messages back by nack, which uses up none of their deliveries', async () => {
    const { open, opened } = latch();
    const jobs = await startJobs({ queue: 'jobs', concurrency: 1 }, () => opened, root());
    for (const tag of [1, 2, 3]) deliver(broker().heard('basic.consume')[0], tag, tag);
    await jobs.reaches('inFlight', 1);

    const closing = jobs.app.close();
    await broker().hears('basic.nack', 2);
    open();
    await closing;

    expect(broker().heard('basic.nack')).toMatchObject([2, 3].map((deliveryTag) => ({ deliveryTag, requeue: true })));
    expect(broker().heard('basic.reject')).toEqual([]);
  });

  describe('and a queue that keeps its order', () => {
    /** Pauses while the first of three messages runs. Resolves with what the broker heard from then on. */
    async function pauseAmidThree(options) {
      const gate = latch();
      const jobs = await startJobs(options, () => gate.opened, root());
      const [consume] = await broker().hears('basic.consume');
      for (const tag of [1, 2, 3]) deliver(consume, tag, tag);
      await jobs.reaches('inFlight', 1);
      const heard: string[] = [];
      for (const name of ['basic.ack', 'basic.nack', 'basic.cancel', 'channel.close']) {
        broker().on(name, ({ channel, deliveryTag = '', agree }) => {
          if (channel === consume.channel) heard.push(`${name} ${deliveryTag}`.trim());
          agree();
        });
      }
      const paused = jobs.connection.subscription('Jobs.run').pause();
      gate.open();
      await paused;
      await until(() => heard.includes('channel.close'), 'the close');
      return heard;
    }

    it('gets the messages back by nack, in their order, since it would count a close', async () => {
      const heard = await pauseAmidThree({ queue: { name: 'jobs', type: 'quorum' }, orderBy: () => 'one key' });

      expect(heard.slice(0, 2)).toEqual(['basic.ack 1', 'basic.cancel']);
      expect(heard.slice(2)).toEqual(['basic.nack 2', 'basic.nack 3', 'channel.close']);
    });

    it('still gets them by a close from a single active consumer, whose cancel would let a standby overtake', async () => {
      const queue = { name: 'jobs', type: 'quorum', singleActiveConsumer: true };

      expect(await pauseAmidThree({ queue, concurrency: 1 })).toEqual(['basic.ack 1', 'channel.close']);
    });
  });

  it('takes a message back while it waits for a retry, which goes on where it was, since no delivery is counted', async () => {
    const retry = { delaysMs: [300], inPlace: true };
    const jobs = await startJobs({ queue: { name: 'jobs', type: 'quorum' }, retry }, alwaysFails, root());
    const [first] = await broker().hears('basic.consume');
    broker().on('basic.consume', (next) => (next.agree(), deliver(next, 1, 'slow', { 'x-acquired-count': 1 }, true)));
    deliver(first, 1, 'slow');
    await jobs.reaches('retried', 1);

    first.reply('basic.cancel', { consumerTag: 'jobs', noWait: true });
    await jobs.reaches('parked', 1);

    expect(jobs.calls.map(({ context }) => context.attempt)).toEqual([1, 2]);
    await jobs.logged('stopped consuming');
  });

  it('has a message parked for its failed deliveries, and never for mere hand-backs', async () => {
    const jobs = await startJobs({ queue: 'jobs' }, undefined, root());
    const [consume] = broker().heard('basic.consume');

    deliver(consume, 1, 'handed back', { 'x-acquired-count': 40 }, true);
    deliver(consume, 2, 'forwarded', { 'x-acquired-count': 1, 'x-delivery-count': 19 }, true);
    const lastRun = { 'amqp-kit-redeliveries': 10, 'amqp-kit-last-run': true };
    deliver(consume, 3, 'killer', { ...lastRun, 'x-acquired-count': 40, 'x-delivery-count': 1 }, true);
    await jobs.reaches('parked', 1);

    expect(jobs.calls.map(({ payload }) => payload)).toEqual(['handed back', 'forwarded']);
    const { body, properties } = broker().heard('basic.publish').at(-1);
    expect(body).toBe('"killer"');
    expect(Object.keys(properties.headers).filter((name) => name.startsWith('x-'))).toEqual([]);
  });

  it('cancels a consumer that timed out, whose handler is then aborted and whose queue is consumed afresh', async () => {
    const { open, opened } = latch();
    const jobs = await startJobs({ queue: 'jobs' }, () => opened, root());
    const [first] = broker().heard('basic.consume');
    deliver(first, 1, 'slow');
    await jobs.reaches('inFlight', 1);

    first.reply('basic.cancel', { consumerTag: 'jobs', noWait: true });
    const [, second] = await broker().hears('basic.consume', 2);
    expect(jobs.calls[0].context.signal.aborted).toBe(true);
    await jobs.logged('consumer timeout');
    open();
    deliver(second, 1, 'slow', { 'x-acquired-count': 1 }, true);

    expect(await broker().hears('basic.ack')).toMatchObject([{ channel: second.channel }]);
    expect(broker().heard('channel.close')).toContainEqual(expect.objectContaining({ channel: first.channel }));
  });

  describe('to a user who may not configure, and so may not look', () => {
    beforeEach(() => {
      const refuse = (heard: Heard) => heard.refuse(403, 'ACCESS_REFUSED - configure access refused for user');
      for (const name of ['queue.declare', 'exchange.declare']) broker().on(name, refuse);
    });

    it(`still consumes and publishes with topology.mode 'check'`, async () => {
      const options = root({ topology: { mode: 'check' } });
      const jobs = await startJobs({ exchange: 'orders', queue: 'jobs' }, undefined, options);

      await jobs.publisher.publish('orders', 'a', 1);

      expect(jobs.counts().state).toBe('consuming');
    });

    it('still lists parked messages, and gets them back in their order', async () => {
      const { deadLetters } = await startApp(root());
      let deliveryTag = 0;
      broker().on('basic.get', ({ replyWith, agree }) =>
        ++deliveryTag > 4
          ? agree()
          : replyWith('basic.get-ok', { deliveryTag, redelivered: deliveryTag < 3 }, deliveryTag, {
              'x-acquired-count': deliveryTag < 3 ? 1 : undefined,
            }),
      );

      expect(await deadLetters.list('jobs', { limit: 1 })).toMatchObject([{ payload: 1 }]);

      // The second came back from an earlier listing, and would otherwise now be first.
      await until(() => broker().heard('basic.nack').length === 3, 'the hand-backs');
      expect(broker().heard('basic.nack')).toMatchObject([1, 2, 3].map((deliveryTag) => ({ deliveryTag })));
    });
  });
});
