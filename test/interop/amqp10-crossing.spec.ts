import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { Injectable } from '@nestjs/common';
import { AmqpRpc, type Driver } from 'nestjs-amqp-kit';
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeAmqp10, uniqueName } from '../support/broker.js';
import { latch, range, startJobs } from '../support/handlers.js';

const over = (driver: Driver) => ({ ...NO_RETRIES, driver });

describeAmqp10('through RabbitMQ', () => {
  describe.each([
    ['0-9-1 to 1.0', amqp091(), amqp10()],
    ['1.0 to 0-9-1', amqp10(), amqp091()],
  ])('from %s', (direction, from, to) => {
    const fromAmqp10 = direction.startsWith('1.0');

    it('a message is handled, under names that need escaping, and loses only what the docs list', async () => {
      const [exchange, queue] = ["ex/ch (ä)'%", 'que/ue *?#'].map(uniqueName);
      const jobs = await startJobs({ exchange, queue }, undefined, over(to));
      const { publisher } = await startApp(over(from));
      const kept = {
        messageId: 'id',
        correlationId: 'c',
        replyTo: 'a/b c',
        type: 'kind',
        appId: 'app',
        priority: 3,
        expiration: '60000',
      };
      const simple = { text: 'é', whole: 12, huge: 2n ** 60n, ratio: 0.5, yes: true, 'x-table': { list: [1, 'a'] } };
      const long = 'x'.repeat(5000);

      await publisher.publish(
        exchange,
        'a/b.ü 100%',
        { id: 1 },
        {
          ...kept,
          timestamp: new Date(1_700_000_000_123),
          headers: { ...simple, table: { a: 1 }, long, bytes: Buffer.from('hi') },
        },
      );
      await jobs.reaches('handled', 1);

      const [{ payload, context }] = jobs.calls;
      expect([payload, context.exchange, context.routingKey]).toEqual([{ id: 1 }, exchange, 'a/b.ü 100%']);
      expect(context.properties).toMatchObject({ ...kept, deliveryMode: 2, timestamp: new Date(1_700_000_000_000) });
      expect(context.headers).toEqual(
        fromAmqp10
          ? { ...simple, table: { a: 1 }, long, bytes: 'hi' }
          : { ...simple, long: Buffer.from(long), bytes: Buffer.from('hi') },
      );
    });

    it('a request is answered', async () => {
      const queue = uniqueName('quotes');
      @Injectable()
      class Quotes {
        @AmqpRpc({ queue })
        quote(n: number) {
          return n * 2;
        }
      }
      await startApp(over(to), { providers: [Quotes] });
      const { rpc } = await startApp(over(from));

      expect(await rpc.request('', queue, 21)).toBe(42);
    });

    it('what one parks, the other lists and replays', async () => {
      const queue = uniqueName('jobs');
      const words = 'out of stock '.repeat(50).trim();
      const jobs = await startJobs({ queue }, () => Promise.reject(new Error(words)), over(from));
      const { deadLetters } = await startApp(over(to));
      await jobs.publisher.sendToQueue(queue, 1);
      await jobs.reaches('parked', 1);

      expect(await deadLetters.list(queue)).toMatchObject([
        { payload: 1, reason: 'failed', error: expect.stringContaining(words) },
      ]);
      expect(await deadLetters.replay(queue)).toBe(1);
      await jobs.reaches('parked', 2);
    });
  });

  it('one unsettled 1.0 delivery does not hold up thousands behind it', async () => {
    const queue = uniqueName('jobs');
    const first = latch();
    const jobs = await startJobs({ queue, prefetch: 200 }, (n) => n === 0 && first.opened, over(amqp10()));

    await Promise.all(range(2500).map((n) => jobs.publisher.sendToQueue(queue, n, { persistent: false })));
    await jobs.reaches('handled', 2499);
    first.open();

    await jobs.reaches('handled', 2500);
  });

  it('a 1.0 app may use more exchanges than the broker allows sessions', async () => {
    const exchanges = range(70).map(() => ({ name: uniqueName('many'), type: 'fanout', durable: false }));
    const { publisher } = await startApp({ driver: amqp10(), topology: { exchanges } });

    const confirms = await Promise.all(
      exchanges.map(({ name }) => publisher.publish(name, '', 1, { mandatory: false })),
    );

    expect(confirms).toHaveLength(70);
  });

  it("the generic dialect's options are refused", async () => {
    const driver = amqp10({ sources: { jobs: { selector: 'a = 1' } } });

    await expect(startApp({ driver })).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  });
});

describe("a peer that answers with the other protocol's header", () => {
  it.each([
    ['AMQP\x03\x01\0\0', amqp091(), 'driver: amqp10()'],
    ['AMQP\0\0\x09\x01', amqp10(), 'use the default driver'],
  ])('fails the boot, which names the driver to use (%j)', async (header, driver, advice) => {
    const server = createServer((socket) =>
      socket
        .on('error', () => undefined)
        .resume()
        .end(header, 'latin1'),
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const url = `amqp://127.0.0.1:${(server.address() as AddressInfo).port}`;

    const error = await startApp({ url, driver }).catch((thrown) => thrown);
    server.close();

    expect(error).toMatchObject({ code: 'PROTOCOL_ERROR', message: expect.stringContaining(advice) });
  });
});
