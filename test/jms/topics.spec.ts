import { Injectable } from '@nestjs/common';
import { AmqpSubscribe } from 'nestjs-amqp-kit';
import { amqp10, type Amqp10Options, type Amqp10Source } from 'nestjs-amqp-kit/amqp10';
import { startApp } from '../support/app.js';
import { uniqueName } from '../support/broker.js';
import { alwaysFails, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { broker, isArtemis, itOnArtemis, itOnClassic } from './broker.js';

describe(`topics on ${broker.title}`, () => {
  let [exchange, queue] = ['', ''];
  beforeEach(() => void ([exchange, queue] = [uniqueName('orders'), uniqueName('billing')]));
  const root = (source: Amqp10Source = {}, options: Amqp10Options = {}) => ({
    driver: amqp10({ containerId: queue, sources: { [queue]: source }, ...options }),
  });
  const payloadsOf = ({ calls }) => calls.map(({ payload }) => payload);

  it('route by key to the handlers of one queue, and pass over what no binding matches', async () => {
    const calls: unknown[] = [];
    @Injectable()
    class Billing {
      @AmqpSubscribe({ exchange, routingKey: 'order.{id}.created', queue })
      created(_, { params, exchange: from }) {
        calls.push(['created', params.id, from]);
      }

      @AmqpSubscribe({ exchange, routingKey: 'order.*.paid', queue })
      paid() {
        calls.push(['paid']);
      }
    }
    const { publisher, connection } = await startApp(root(), { providers: [Billing] });

    for (const key of ['order.7.created', 'order.7.viewed', 'order.7.paid']) await publisher.publish(exchange, key, 1);
    await until(() => calls.length === 2, 'two calls');

    expect(calls).toEqual([['created', '7', exchange], ['paid']]);
    expect(Object.values(connection.stats().subscriptions).map(({ parked }) => parked)).toEqual([0, 0]);
  });

  it('give each queue its own copy', async () => {
    const billing = await startJobs({ exchange, queue }, undefined, root());
    const shipping = await startJobs({ exchange, queue: 'shipping' }, undefined, root({}, { containerId: exchange }));

    await billing.publisher.publish(exchange, 'key', 1);

    await Promise.all([billing.reaches('handled', 1), shipping.reaches('handled', 1)]);
  });

  it('collect for a new queue from the boot on, before anything consumes', async () => {
    const web = await startJobs({ exchange, queue }, undefined, { ...root(), consume: false });
    await web.publisher.publish(exchange, 'key', 1);
    await web.app.close();

    const worker = await startJobs({ exchange, queue }, undefined, root());

    await worker.reaches('handled', 1);
  });

  it('keep what arrives during a pause', async () => {
    const jobs = await startJobs({ exchange, queue }, undefined, root());
    await jobs.connection.subscription('Jobs.run').pause();

    await jobs.publisher.publish(exchange, 'key', 1);
    await jobs.connection.subscription('Jobs.run').resume();

    await jobs.reaches('handled', 1);
  });

  it(`dead-letter a subscription's failures`, async () => {
    const jobs = await startJobs({ exchange, queue, retry: { delaysMs: [1] } }, alwaysFails, root());
    await jobs.publisher.publish(exchange, 'key', 7, { headers: { test: queue } });
    await jobs.reaches('parked', 1);

    const driver = amqp10({ sources: { [broker.deadLetterQueue]: { selector: `test = '${queue}'` } } });
    const dead = await startJobs({ queue: broker.deadLetterQueue }, undefined, { driver });
    await dead.reaches('handled', 1);

    expect(dead.calls).toMatchObject([{ payload: 7, context: { exchange, routingKey: 'key' } }]);
  });

  it('serve a durable subscription that the options name, with a selector', async () => {
    const address = ({ name }) => (name === queue ? { address: exchange, capabilities: ['topic'] } : undefined);
    const options = () => ({
      ...root({ durableSubscription: 'billing', selector: "region = 'eu'" }, { address }),
      topology: { mode: 'skip' as const },
    });
    await (await startJobs({ exchange, queue }, undefined, options())).app.close();
    const { publisher } = await startApp();
    for (const region of ['us', 'eu']) await publisher.publish(exchange, 'key', region, { headers: { region } });

    const jobs = await startJobs({ exchange, queue }, undefined, options());
    await jobs.reaches('handled', 1);

    expect(payloadsOf(jobs)).toEqual(['eu']);
  });

  itOnArtemis.each<[string, Amqp10Source, Amqp10Source]>([
    ['another selector', { selector: "region = 'eu'" }, { selector: "region = 'us'" }],
    ['no selector any more', { selector: "region = 'eu'" }, {}],
    ['noLocal', { shared: false }, { noLocal: true }],
  ])('refuse %s for a durable subscription, which would lose its messages', async (_, before, after) => {
    await (await startJobs({ exchange, queue }, undefined, root(before))).app.close();
    await (await startApp()).publisher.publish(exchange, 'key', 1, { headers: { region: 'eu' } });

    await expect(startJobs({ exchange, queue }, undefined, root(after))).rejects.toMatchObject({
      code: 'TOPOLOGY_MISMATCH',
      message: expect.stringContaining('would delete its messages'),
    });

    await (await startJobs({ exchange, queue }, undefined, root(before))).reaches('handled', 1);
  });

  itOnClassic('start a durable subscription afresh for another selector, as the manual warns', async () => {
    const headers = { region: 'eu' };
    await (await startJobs({ exchange, queue }, undefined, root({ selector: "region = 'eu'" }))).app.close();
    await (await startApp()).publisher.publish(exchange, 'key', 'before', { headers });

    const jobs = await startJobs({ exchange, queue }, undefined, root({ selector: "region <> 'us'" }));
    await jobs.publisher.publish(exchange, 'key', 'after', { headers });
    await jobs.reaches('handled', 1);

    expect(payloadsOf(jobs)).toEqual(['after']);
  });

  it('refuse a selector that makes no sense, at boot', async () => {
    await expect(startJobs({ exchange, queue }, undefined, root({ selector: 'region = = 1' }))).rejects.toMatchObject({
      code: 'PRECONDITION_FAILED',
    });
  });

  it(`leave out an app's own messages after a restart too, but not what others pass on`, async () => {
    const options = () => root({ noLocal: true, selector: "region = 'eu' OR region = 'uk'" });
    const headers = { region: 'eu' };
    await (await startJobs({ exchange, queue }, undefined, options())).app.close();
    const jobs = await startJobs({ exchange, queue }, undefined, options());
    const echo = await startJobs({ exchange, routingKey: 'own', queue: { temporary: true } }, (_, context) =>
      echo.publisher.publish(exchange, 'echo', 'echo', { headers: context.headers }),
    );

    await jobs.publisher.publish(exchange, 'own', 'own', { headers });
    await jobs.reaches('handled', 1);

    expect(payloadsOf(jobs)).toEqual(['echo']);
  });

  it(`leave out an app's own messages from a subscription that isn't durable, with no container id`, async () => {
    const address = ({ name }) => (name === queue ? { address: exchange, capabilities: ['topic'] } : undefined);
    const jobs = await startJobs({ queue }, undefined, root({ noLocal: true }, { address, containerId: undefined }));

    await jobs.publisher.publish(exchange, 'key', 'own');
    await (await startApp()).publisher.publish(exchange, 'key', 'foreign');
    await jobs.reaches('handled', 1);

    expect(payloadsOf(jobs)).toEqual(['foreign']);
  });

  it('have a second replica of an unshared subscription stand by until the first has gone', async () => {
    const first = await startJobs({ exchange, queue }, undefined, root({ shared: false }));
    const second = await startJobs({ exchange, queue }, undefined, {
      ...root({ shared: false }),
      startup: { wait: false },
    });
    await second.logged(isArtemis ? 'Maximum Consumer Limit' : 'refused the containerId');

    await first.app.close();
    await second.publisher.publish(exchange, 'key', 1);

    await second.reaches('handled', 1);
  });

  itOnArtemis('share a subscription that the options name, with no container id', async () => {
    const address = ({ name }) => (name === queue ? exchange : undefined);
    const options = () => root({ durableSubscription: queue, shared: true }, { address, containerId: undefined });
    const replicas = [
      await startJobs({ queue }, undefined, options()),
      await startJobs({ queue }, undefined, options()),
    ];

    for (const n of [1, 2]) await replicas[0].publisher.publish(exchange, 'key', n);

    await Promise.all(replicas.map((replica) => replica.reaches('handled', 1)));
  });

  itOnClassic('share a virtual topic among replicas', async () => {
    const topic = `VirtualTopic.${exchange}`;
    const options = { exchange: topic, routingKey: 'order.*', queue: `Consumer.billing.${topic}` };
    const start = () => startJobs(options, undefined, { topology: { mode: 'skip' } });
    const replicas = [await start(), await start()];

    for (const n of [1, 2]) await replicas[0].publisher.publish(topic, 'order.7', n);

    await Promise.all(replicas.map((replica) => replica.reaches('handled', 1)));
  });
});
