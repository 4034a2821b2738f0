/** Where LavinMQ 2.9 differs from RabbitMQ, as its source has it. The reply texts are its own. */
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { startApp } from '../support/app.js';
import { alwaysFails, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { deliver, useScriptedBroker } from './scripted-broker.js';

const LOW_DISK = 'PRECONDITION_FAILED - Server low on disk space';
const differs = (what: string) => `PRECONDITION_FAILED - Existing ${what} declared with other arguments`;

describe('LavinMQ, scripted', () => {
  const broker = useScriptedBroker('LavinMQ', '2.9.0');
  const root = (options = {}) => ({ url: broker().url, driver: amqp091(), ...options });

  it('is sent no queue argument that the user did not give, since it compares them all', async () => {
    await startJobs({ queue: 'jobs' }, undefined, root());

    const own = broker()
      .heard('queue.declare')
      .filter(({ queue }) => queue === 'jobs');
    expect(own.map((declare) => declare.arguments)).toEqual([{}]);
  });

  it('stops the boot over a work queue that differs, but not over a side queue', async () => {
    const refuse = (name: RegExp) =>
      broker().on('queue.declare', ({ queue, refuse, agree }) =>
        name.test(queue) ? refuse(406, differs(`queue '${queue}'`)) : agree(),
      );

    refuse(/^jobs\./);
    expect((await startJobs({ queue: 'jobs' }, undefined, root())).counts().state).toBe('consuming');
    refuse(/^jobs$/);
    await expect(startJobs({ queue: 'jobs' }, undefined, root())).rejects.toMatchObject({ code: 'TOPOLOGY_MISMATCH' });
  });

  it(`has a bare exchange's type found out, though its refusals name none`, async () => {
    broker().on('exchange.declare', ({ passive, type, refuse, agree }) =>
      passive || type === 'direct' ? agree() : refuse(406, differs(`exchange 'orders'`)),
    );

    await expect(startJobs({ exchange: 'orders', queue: 'jobs' }, undefined, root())).rejects.toThrow(
      `'orders' is a direct exchange, so it needs a routingKey`,
    );
    expect(broker().heard('queue.bind')).toEqual([]);
  });

  it('nacks at once and acks later, with one ack that spans the nack', async () => {
    const { publisher } = await startApp(root());
    broker().on('basic.publish', ({ tag, reply }) => {
      if (tag === 2) reply('basic.nack', { deliveryTag: 2 });
      if (tag === 3) reply('basic.ack', { deliveryTag: 3, multiple: true });
    });

    const outcomes = await Promise.allSettled([1, 2, 3].map((number) => publisher.publish('orders', 'a', number)));

    const confirmed = { status: 'fulfilled' };
    expect(outcomes).toMatchObject([confirmed, { reason: { code: 'NACKED' } }, confirmed]);
  });

  it('gets copies without the key by which it would drop them as repeats', async () => {
    await startJobs({ queue: 'jobs', retry: { delaysMs: [1_000] } }, alwaysFails, root());
    const [consume] = await broker().hears('basic.consume');
    const headers = { 'x-deduplication-header': 'order-7', kept: 1 };

    deliver(consume, 1, 'first', headers);
    deliver(consume, 2, 'last', {
      ...headers,
      'amqp-kit-attempt': 1,
      'amqp-kit-exchange': '',
      'amqp-kit-routing-key': 'jobs',
    });
    const copies = () =>
      broker()
        .heard('basic.publish')
        .filter(({ routingKey }) => routingKey !== '');
    await until(() => copies().length === 2, 'two copies');

    expect(copies().map(({ routingKey }) => routingKey)).toEqual(['jobs.retry.1000', 'jobs.dead']);
    for (const { properties } of copies()) {
      expect(properties.headers).toHaveProperty('kept');
      expect(properties.headers).not.toHaveProperty('x-deduplication-header');
    }
  });

  it(`has a queue that deduplicates by one of the app's own headers retried in place`, async () => {
    const queue = { name: 'jobs', arguments: { 'x-message-deduplication': true, 'x-deduplication-header': 'order' } };
    const jobs = await startJobs(
      { queue, retry: { delaysMs: [1] } },
      (_, { attempt }) => attempt > 1 || alwaysFails(),
      root(),
    );

    deliver((await broker().hears('basic.consume'))[0], 1, 1, { order: 7 });
    await jobs.reaches('handled', 1);

    expect(
      broker()
        .heard('queue.declare')
        .map((declare) => declare.queue),
    ).toEqual(['jobs', 'jobs.dead']);
    await expect(startJobs({ queue, retry: { inPlace: false } }, undefined, root())).rejects.toThrow(
      'would drop a retry copy',
    );
  });

  it(`has the returns of a 'quorum' queue's message counted in a copy, since it counts none`, async () => {
    await startJobs({ queue: { name: 'jobs', type: 'quorum' } }, undefined, root());

    deliver((await broker().hears('basic.consume'))[0], 1, 'poison', {}, true);

    const isCopy = ({ routingKey }) => routingKey === 'jobs';
    const copy = await until(() => broker().heard('basic.publish').find(isCopy), 'a copy');
    expect(copy.properties.headers).toMatchObject({ 'amqp-kit-redeliveries': 1 });
  });

  it('gets a new token by a new connection, since update-secret would close the old one', async () => {
    let issued = 0;
    const credentials = () => ({
      password: `token-${++issued}`,
      expiresAt: Date.now() + (issued === 1 ? 500 : 3_600_000),
    });
    const { publisher } = await startApp(root({ credentials }));

    const [, again] = await broker().hears('connection.start-ok', 2);
    await publisher.sendToQueue('jobs', 1);

    expect(String(again.response)).toMatch(/token-[23]$/);
    expect([broker().heard('connection.update-secret'), broker().heard('connection.close').length]).toEqual([[], 1]);
  });

  it('is not sent an expiration past 31 bits, on which it would close the channel', async () => {
    const { publisher } = await startApp(root());
    const send = (ms: number) => publisher.sendToQueue('jobs', 1, { expiration: String(ms) });

    await expect(send(2 ** 31)).rejects.toMatchObject({ code: 'INVALID_MESSAGE' });
    await send(2 ** 31 - 1);

    expect(broker().heard('basic.publish')).toHaveLength(1);
  });

  it('is named in the advice on the default exchange, which its permissions know by the empty name', async () => {
    broker().on('basic.publish', ({ refuse }) =>
      refuse(403, `ACCESS_REFUSED - User not allowed to publish to exchange ''`),
    );

    await expect(startJobs({ queue: 'jobs' }, undefined, root())).rejects.toThrow('whose name is empty on LavinMQ');
  });

  it('gets a retry without the headers that would send it elsewhere', async () => {
    const jobs = await startJobs({ queue: 'jobs' }, alwaysFails, root());
    const headers = { 'x-dead-letter-exchange': 'other', 'x-dead-letter-routing-key': 'other', 'x-kept': 1 };

    deliver(broker().heard('basic.consume')[0], 1, 'job', headers);
    await jobs.reaches('retried', 1);

    const copy = broker().heard('basic.publish').at(-1).properties.headers;
    expect(Object.keys(copy).filter((name) => name.startsWith('x-'))).toEqual(['x-kept']);
  });

  describe('low on disk', () => {
    function refuseThrice(name: string, text: string) {
      let left = 3;
      broker().on(name, ({ refuse, agree }) => (left-- > 0 ? refuse(406, text) : agree()));
    }

    it('gets a publish again until it has room', async () => {
      const { publisher } = await startApp(root());
      refuseThrice('basic.publish', LOW_DISK);

      await publisher.publish('orders', 'a', 1);

      expect(broker().heard('basic.publish')).toHaveLength(4);
    });

    it('gets the whole copy of a failed message in the end, and only then the ack', async () => {
      const jobs = await startJobs({ queue: 'jobs', retry: false }, alwaysFails, root());
      refuseThrice('basic.publish', LOW_DISK);

      deliver(broker().heard('basic.consume')[0], 1, 'job');
      await broker().hears('basic.ack');

      const copies = broker()
        .heard('basic.publish')
        .filter(({ routingKey }) => routingKey === 'jobs.dead');
      expect(copies).toHaveLength(4);
      expect(copies[3].properties.headers['amqp-kit-error']).toContain('out of stock');
      expect(jobs.counts().parked).toBe(1);
    });

    it('is named as the cause when a publish runs out of time', async () => {
      const { publisher } = await startApp(root());
      await publisher.publish('orders', 'a', 0);
      broker().on('basic.publish', ({ refuse }) => refuse(406, LOW_DISK));

      const publishing = publisher.publish('orders', 'a', 1, { timeoutMs: 3000 });

      await expect(publishing).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN', replyText: LOW_DISK });
    });

    it('is waited for at boot', async () => {
      refuseThrice('queue.declare', `${LOW_DISK}, can not create queue`);

      const jobs = await startJobs({ queue: 'jobs' }, undefined, root());

      expect(jobs.counts().state).toBe('consuming');
    });
  });

  describe('reading a stream', () => {
    async function argumentsFor(stream: object) {
      await startJobs({ queue: { name: 'events', type: 'stream' }, stream }, undefined, root());
      return broker().heard('basic.consume').at(-1).arguments;
    }

    it('is read on from the right place, though its offsets start at 1', async () => {
      const offsets = [1, 2, 3];
      let tag = 0;
      broker().on('basic.consume', (consume) => {
        const from = consume.arguments['x-stream-offset'];
        consume.agree();
        // Its 'last' is the whole last segment.
        const wanted = offsets.filter((offset) => typeof from === 'string' || offset >= from);
        for (const offset of wanted) deliver(consume, ++tag, offset, { 'x-stream-offset': offset });
      });
      broker().on('channel.open', ({ agree }) => ((tag = 0), agree()));
      const stream = { consumer: 'reader', offsets: { load: () => 2n, save: () => undefined } };

      const jobs = await startJobs({ queue: { name: 'events', type: 'stream' }, stream }, undefined, root());
      await jobs.reaches('handled', 1);

      expect(jobs.calls.map(({ context }) => context.offset)).toEqual([3n]);
    });

    it('is given a time for an age', async () => {
      const hourAgo = () => Date.now() - 3_600_000;
      const earliest = hourAgo() - 1000;

      const { 'x-stream-offset': from } = await argumentsFor({ from: '1h' });

      expect(from.getTime()).toBeGreaterThanOrEqual(earliest);
      expect(from.getTime()).toBeLessThanOrEqual(hourAgo());
    });

    it('is always given an offset, and told that any one filter value will do', async () => {
      expect(await argumentsFor({ from: 'first', filter: ['eu', 'us'] })).toEqual({
        'x-stream-offset': 'first',
        'x-stream-filter': ['eu', 'us'],
        'x-stream-match-unfiltered': false,
        'x-filter-match-type': 'any',
      });
    });

    it('is given no filter that it would split or trim', async () => {
      expect(await argumentsFor({ from: 'first', filter: ['eu', 'Paris, TX'] })).toEqual({
        'x-stream-offset': 'first',
      });
    });
  });
});
