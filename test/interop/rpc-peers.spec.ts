import { Injectable } from '@nestjs/common';
import { RpcException } from '@nestjs/microservices';
import {
  AmqpConnection as GolevelupConnection,
  RabbitMQModule,
  RabbitRPC,
  RabbitSubscribe,
} from '@golevelup/nestjs-rabbitmq';
import { AmqpRpc, AmqpSubscribe } from 'nestjs-amqp-kit';
import { startApp } from '../support/app.js';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { range } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useWitness } from '../support/witness.js';

describeBroker('RPC with amqplib', () => {
  const witness = useWitness();

  it('answers a plain caller with a bare body, and errors in headers', async () => {
    const [queue, replies] = [uniqueName('sum'), uniqueName('replies')];
    @Injectable()
    class Maths {
      @AmqpRpc({ queue })
      sum(numbers: number[]) {
        if (numbers.length === 0) throw new RpcException('nothing to add');
        return numbers.reduce((a, b) => a + b);
      }
    }
    await startApp({}, { providers: [Maths] });
    await witness.channel.assertQueue(replies);

    await witness.send('', queue, [[1, 2]], { replyTo: replies, correlationId: 'a' });
    const sum = await witness.take(replies);
    expect([sum.content.toString(), sum.properties]).toMatchObject([
      '3',
      { correlationId: 'a', contentType: 'application/json' },
    ]);

    await witness.send('', queue, [[]], { replyTo: replies, correlationId: 'b' });
    const { properties } = await witness.take(replies);
    expect(properties).toMatchObject({ correlationId: 'b', headers: { 'amqp-kit-rpc-error': 'nothing to add' } });
  });

  it(`takes a reply for Spring's returned exception only if all of it fits`, async () => {
    const queue = uniqueName('echo');
    await witness.channel.assertQueue(queue);
    const echo = ({ content, properties: { replyTo, correlationId, headers } }) =>
      witness.channel.sendToQueue(replyTo, content, { correlationId, headers });
    await witness.channel.consume(queue, echo, { noAck: true });
    const { rpc } = await startApp();
    const failure = { exception: { message: 'no such price', stackTrace: [] }, value: null };
    const fromSpring = { headers: { __TypeId__: 'quote' } };

    await expect(rpc.request('', queue, failure, fromSpring)).rejects.toMatchObject({
      code: 'RPC_REMOTE',
      remote: failure.exception,
    });
    expect(await rpc.request('', queue, failure)).toEqual(failure);
    for (const change of [{ value: 1 }, { jobId: 7 }, { exception: { message: 'of our own' } }])
      expect(await rpc.request('', queue, { ...failure, ...change }, fromSpring)).toEqual({ ...failure, ...change });
  });

  it('calls a plain responder, whose stray, repeated and undecodable replies harm no other call', async () => {
    const queue = uniqueName('echo');
    const { channel } = witness;
    const requests: any[] = [];
    await channel.assertQueue(queue);
    await channel.consume(
      queue,
      (request) => {
        requests.push(request);
        const { replyTo, correlationId } = request.properties;
        const reply = (text: string, options = {}) =>
          channel.sendToQueue(replyTo, Buffer.from(text), { correlationId, ...options });
        reply('"stray"', { correlationId: 'nobody' });
        reply('"anonymous"', { correlationId: undefined });
        if (request.content.toString() === '"garble"') reply('{oops', { contentType: 'application/json' });
        else reply(request.content.toString());
        reply('"again"');
      },
      { noAck: true },
    );
    const { rpc, connection } = await startApp();

    const results = await Promise.allSettled(
      ['one', 'garble', 'two'].map((word) => rpc.request('', queue, word, { timeoutMs: 60_000 })),
    );
    expect(results).toMatchObject([{ value: 'one' }, { reason: { code: 'INVALID_MESSAGE' } }, { value: 'two' }]);
    expect([await rpc.request('', queue, 'three'), connection.stats().reconnects]).toEqual(['three', 0]);
    expect(requests[0].properties).toMatchObject({
      replyTo: expect.stringMatching(/^amq\.rabbitmq\.reply-to\./),
      deliveryMode: 1,
    });
    expect(Number(requests[0].properties.expiration)).toBeGreaterThan(0);
    expect(Number(requests[0].properties.expiration)).toBeLessThanOrEqual(60_000);
  });
});

// golevelup registers handlers only for the first app in a process, so one app serves all these tests.
describeBroker('beside golevelup', () => {
  it('calls it, is called by it, and shares a queue with it', async () => {
    const [exchange, theirQueue, ourQueue, shared] = ['fleet', 'theirs', 'ours', 'shared'].map(uniqueName);
    const handled = { theirs: [] as number[], ours: [] as number[] };

    @Injectable()
    class Theirs {
      @RabbitRPC({ exchange, routingKey: 'theirs', queue: theirQueue })
      answer(request: { n: number }) {
        return { doubled: request.n * 2 };
      }

      @RabbitSubscribe({ exchange, routingKey: 'event.#', queue: shared })
      take({ n }: { n: number }) {
        handled.theirs.push(n);
      }
    }

    @Injectable()
    class Ours {
      @AmqpRpc({ exchange, routingKey: 'ours', queue: ourQueue })
      answer(request: { n: number }) {
        return { tripled: request.n * 3 };
      }

      @AmqpSubscribe({ exchange, routingKey: 'event.#', queue: shared })
      take({ n }: { n: number }) {
        handled.ours.push(n);
      }
    }

    const theirs = await startApp(null, {
      imports: [RabbitMQModule.forRoot({ uri: brokerUrl, exchanges: [{ name: exchange, type: 'topic' }] })],
      providers: [Theirs],
    });
    const golevelup = theirs.app.get(GolevelupConnection);
    const { rpc, publisher } = await startApp({}, { providers: [Ours] });

    expect(await rpc.request(exchange, 'theirs', { n: 2 })).toEqual({ doubled: 4 });
    expect(await golevelup.request({ exchange, routingKey: 'ours', payload: { n: 2 } })).toEqual({ tripled: 6 });
    const withRequestId = { exchange, routingKey: 'ours', payload: { n: 3 }, headers: { 'X-Request-ID': 'r-1' } };
    expect(await golevelup.request(withRequestId)).toEqual({ tripled: 9 });

    for (const n of range(10)) await publisher.publish(exchange, 'event.ours', { n });
    for (const n of range(10)) await golevelup.publish(exchange, 'event.theirs', { n: n + 10 });
    await until(() => handled.ours.length + handled.theirs.length === 20, 'every event');
    expect([...handled.ours, ...handled.theirs].sort((a, b) => a - b)).toEqual(range(20));
    // Each side handled some of what the other published.
    expect([handled.theirs.some((n) => n < 10), handled.ours.some((n) => n >= 10)]).toEqual([true, true]);
  });
});
