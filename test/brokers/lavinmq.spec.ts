/** Where LavinMQ 2.9 differs from RabbitMQ, as its source has it. The reply texts are its own. */
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { startApp } from '../support/app.js';
import { alwaysFails, startJobs } from '../support/handlers.js';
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
