/** One run of JmsPeer.java serves all tests, since a JVM takes seconds to start. */
import { Injectable } from '@nestjs/common';
import { AmqpRpc, AmqpSubscribe, type AmqpContext } from 'nestjs-amqp-kit';
import { JMS_MAP_MESSAGE } from 'nestjs-amqp-kit/amqp10';
import { runJava } from '../../scripts/java/index.mjs';
import { startApp } from '../support/app.js';
import { brokerUrl, uniqueName } from '../support/broker.js';
import { until } from '../support/wait.js';
import { broker } from './broker.js';
import { JMS_PEER } from './brokers.mjs';

describe(`Qpid JMS on ${broker.title}`, () => {
  const name = uniqueName('jms');
  const calls: { payload: unknown; context: AmqpContext }[] = [];
  const published: unknown[] = [];
  let printed: string[];
  let answer: unknown;

  @Injectable()
  class Handlers {
    @AmqpSubscribe({ queue: `${name}.in` })
    take(payload: unknown, context: AmqpContext) {
      calls.push({ payload, context });
    }

    @AmqpSubscribe({ exchange: `${name}.topic`, queue: { temporary: true } })
    hear(payload: unknown, { exchange, routingKey }: AmqpContext) {
      published.push([exchange, routingKey, payload]);
    }

    @AmqpRpc({ queue: `${name}.quotes` })
    quote({ n }: { n: number }) {
      return { doubled: n * 2 };
    }
  }

  beforeAll(async () => {
    const { publisher, rpc } = await startApp({}, { providers: [Handlers] });
    const send = (kind: string, payload: unknown, options = {}, headers = {}) =>
      publisher.sendToQueue(`${name}.out`, payload, { ...options, headers: { ...headers, kind } });
    const talk = async () => {
      answer = await rpc.request('', `${name}.upper`, { word: 'quiet' }, { timeoutMs: 100_000 });
      await until(() => calls.length === 6 && published.length === 2, `the peer's messages`);
      await send('json', { name: 'Zoë' });
      await send('text', 'grüße 🚚', { contentType: 'text/plain' });
      await send('bytes', Buffer.of(0, 255));
      await send(
        'map',
        { name: 'Zoë', small: 1, large: 2 ** 40, ratio: 0.5, paid: true },
        { contentType: JMS_MAP_MESSAGE },
      );
      await send('forwarded', { n: 1 }, {}, calls[5].context.headers);
      await send('end', null);
    };
    const [output] = await Promise.all([runJava(JMS_PEER, [`amqp://${new URL(brokerUrl).host}`, name]), talk()]);
    printed = output.trim().split('\n');
  }, 120_000);

  it('has its text messages read as JSON where they are that, and else as strings', () => {
    expect(calls.slice(0, 4).map(({ payload }) => payload)).toEqual([
      { name: 'Zoë' },
      'grüße 🚚',
      '[INFO] started',
      '',
    ]);
  });

  it('has its bytes message read as a buffer, and its map message as an object', () => {
    expect(calls.slice(4).map(({ payload }) => payload)).toEqual([
      Buffer.of(0, 255, 123),
      { name: 'Zoë', small: 1, large: 2 ** 40, ratio: 0.5, paid: true },
    ]);
  });

  it('has its properties read as headers, and its type as the routing key', () => {
    const { exchange, routingKey, headers, properties } = calls[5].context;

    expect([exchange, routingKey, headers]).toEqual(['', 'order', { region: 'eu', count: 7 }]);
    expect(properties).toMatchObject({ correlationId: 'c-1', deliveryMode: 2 });
    expect(published).toEqual([
      [`${name}.topic`, 'order.7', { id: 7 }],
      [`${name}.topic`, '', 'no type'],
    ]);
  });

  it('gets text, bytes and map messages', () => {
    expect(printed.slice(1, 5)).toEqual([
      'json TextMessage {"name":"Zoë"}',
      'text TextMessage grüße 🚚',
      'bytes BytesMessage 00ff',
      'map MapMessage {large=Long:1099511627776, name=String:Zoë, paid=Boolean:true, ratio=Double:0.5, small=Integer:1}',
    ]);
  });

  it(`can read a message that carries the headers of one of its own`, () => {
    expect(printed[5]).toBe('forwarded TextMessage {"n":1}');
  });

  it('asks and answers', () => {
    expect([printed[0], answer]).toEqual(['reply request-1 {"doubled":42}', { WORD: 'QUIET' }]);
  });
});
