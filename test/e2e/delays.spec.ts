import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { RetryAfterError } from 'nestjs-amqp-kit';
import { itOver091, startApp } from '../support/app.js';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { uniqueDelays } from '../support/delays.js';
import { startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useWitness } from '../support/witness.js';

const fixture = (name: string) =>
  readFileSync(join(__dirname, '../fixtures/stored-format-v1-delays', `${name}.json`), 'utf8');

describeBroker('delays', () => {
  const witness = useWitness();
  const { delays, due } = uniqueDelays();
  const start = (options, handle?, root = {}) => startJobs({ retry: false, ...options }, handle, { delays, ...root });

  it('deliver a message as an ordinary publish would have, and not early', async () => {
    const [exchange, queue, copied] = ['orders', 'jobs', 'copied'].map(uniqueName);
    const topology = { queues: [copied], bindings: [{ exchange, queue: copied, routingKey: copied }] };
    const { publisher, calls, reaches } = await start({ exchange, queue, routingKey: 'remind' }, undefined, {
      topology,
    });
    const options = {
      headers: {
        CC: [copied],
        table: { list: [1, 'two'], flag: true },
        bytes: Buffer.from([255]),
        text: 'é'.repeat(200),
      },
      expiration: 1_000,
      priority: 7,
      persistent: false,
      userId: decodeURIComponent(new URL(brokerUrl).username) || 'guest',
      messageId: 'same',
      timestamp: new Date(1e12),
      type: 'reminder',
      replyTo: 'answers',
      correlationId: 'c',
      appId: 'shop',
    };
    await publisher.publish(exchange, 'remind', { id: 7 }, options);
    await witness.take(copied);

    const sentAt = performance.now();
    await publisher.publish(exchange, 'remind', { id: 7 }, { ...options, delayMs: 1_400 });
    await witness.take(copied);
    expect(performance.now() - sentAt).toBeGreaterThanOrEqual(1_400);
    await reaches('handled', 2);
    const [ordinary, delayed] = calls.map(({ context }) => ({ ...context }));
    expect(delayed).toEqual(ordinary);
    expect(delayed).toMatchObject({ exchange, properties: { userId: options.userId, expiration: '1000' } });
  });

  // RabbitMQ doesn't route by BCC over AMQP 1.0.
  itOver091('route by BCC only when the message is due, and hide it', async () => {
    const [queue, hidden] = ['jobs', 'hidden'].map(uniqueName);
    const { publisher } = await start({ queue }, undefined, { topology: { queues: [hidden] } });
    const sentAt = performance.now();
    await publisher.sendToQueue(queue, 1, { delayMs: 300, headers: { BCC: [hidden] } });
    expect((await witness.take(hidden)).properties.headers ?? {}).toEqual({});
    expect(performance.now() - sentAt).toBeGreaterThanOrEqual(300);
  });

  it('park what is unroutable or has no exchange, drop it if it is not mandatory, and go on', async () => {
    const [exchange, missing, queue, late] = ['orders', 'missing', 'jobs', 'late'].map(uniqueName);
    const { publisher, deadLetters, connection, reaches } = await start({ exchange, queue, routingKey: 'bound' });
    await publisher.publish(exchange, 'unbound', 'dropped', { delayMs: 10, mandatory: false });
    await publisher.publish(exchange, 'unbound', 'unroutable', { delayMs: 10 });
    await publisher.publish(missing, 'key', 'no exchange', { delayMs: 10 });
    await publisher.publish(exchange, 'bound', 'fine', { delayMs: 300 });
    await reaches('handled', 1);
    await until(() => connection.stats().subscriptions[due].parked === 2, 'two parked messages');

    const letters = await deadLetters.list(due);
    expect(letters.map(({ payload, exchange, code }) => [payload, exchange, code]).sort()).toEqual([
      ['no exchange', missing, 'NOT_FOUND'],
      ['unroutable', exchange, 'UNROUTABLE'],
    ]);
    await witness.channel.assertQueue(late);
    await witness.channel.bindQueue(late, exchange, 'unbound');
    await deadLetters.replay(due, { filter: { routingKey: 'unbound' } });
    expect((await witness.take(late)).fields).toMatchObject({ exchange, routingKey: 'unbound' });
  });

  it('bring a message back after a RetryAfterError', async () => {
    const [exchange, queue] = ['orders', 'jobs'].map(uniqueName);
    const times = [];
    const jobs = await start({ exchange, queue, retry: { delaysMs: [7_200_000] } }, () => {
      if (times.push(performance.now()) === 1) throw new RetryAfterError(600);
    });
    await jobs.publisher.publish(exchange, 'key', 1);
    await jobs.reaches('handled', 1);
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(600);
    expect(jobs.calls[1].context).toMatchObject({ exchange, routingKey: 'key', attempt: 2 });
  });

  it('declare a level again that was deleted under a waiting message', async () => {
    const queue = uniqueName('jobs');
    const { publisher, reaches } = await start({ queue });
    await witness.channel.deleteQueue(`${due}.retry.250`);
    await publisher.sendToQueue(queue, 1, { delayMs: 1_900 });
    await reaches('handled', 1);
  });

  describe('in the stored format', () => {
    const captured = (name: string, queue: string) => JSON.parse(fixture(name).replaceAll('<queue>', queue));

    it('have the recorded queues', async () => {
      const all = uniqueDelays(30 * 86_400_000);
      await startApp({ delays: all.delays });
      for (const [name, table] of Object.entries(JSON.parse(fixture('queues').replaceAll('<name>', all.delays.name)))) {
        expect(await witness.exists(name)).toBe(true);
        // The broker refuses a declaration that differs.
        await witness.channel.assertQueue(name, { arguments: table });
      }
    }, 60_000);

    it('deliver the recorded messages', async () => {
      const queue = uniqueName('jobs');
      const { calls, reaches } = await start({ queue });
      for (const [index, name] of ['delayed-message', 'delayed-retry'].entries()) {
        const { payload, properties } = captured(name, queue);
        await witness.send('', `${due}.retry.250`, [payload], properties);
        await reaches('handled', index + 1);
      }
      const properties = { expiration: '60000', priority: 3, deliveryMode: 1 };
      expect(calls).toMatchObject([
        { payload: { id: 7 }, context: { attempt: 1, properties, headers: { tenant: 'acme', CC: ['audit'] } } },
        { payload: { id: 7 }, context: { attempt: 3, exchange: 'fixture.orders', routingKey: 'order.eu.created' } },
      ]);
    });

    it('write the recorded headers', async () => {
      const own = uniqueDelays(60_000);
      const { publisher } = await startApp({ delays: own.delays, sideQueues: { type: 'classic' } });
      const options = { expiration: 60_000, priority: 3, persistent: false, mandatory: false };
      const headers = { tenant: 'acme', CC: ['audit'] };
      await publisher.sendToQueue('jobs', { id: 7 }, { ...options, headers, messageId: 'order-7', delayMs: 60_000 });

      const { properties } = captured('delayed-message', 'jobs');
      properties.headers['amqp-kit-due-at'] = expect.closeTo(Date.now() + 60_000, -5);
      expect((await witness.take(`${own.due}.retry.60000`)).properties).toMatchObject(properties);
    });
  });
});
