import { brotliCompressSync, deflateSync } from 'node:zlib';
import { Controller, Injectable } from '@nestjs/common';
import { MessagePattern, RmqRecord } from '@nestjs/microservices';
import { AmqpRpc, type AmqpContext } from 'nestjs-amqp-kit';
import { lastValueFrom } from 'rxjs';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, retryDelays, uniqueName } from '../support/broker.js';
import { alwaysFails } from '../support/handlers.js';
import { handlers, inbox } from '../support/inbox.js';
import { newClient, startServer } from '../support/microservice.js';
import { useWitness } from '../support/witness.js';

const OWN = { tenant: 'north', 'x-request-id': '7', 'x-death-star': 1, 'amqp-kitchen': true };
const FORWARDED = Object.freeze({
  ...OWN,
  'amqp-kit-attempt': 3,
  'amqp-kit-exchange': 'orders',
  'amqp-kit-routing-key': 'order.old',
  'amqp-kit-user-id': 'someone',
  'amqp-kit-rpc-stream': 5,
  'amqp-kit-rpc-end': 5,
  'amqp-kit-rpc-error': 'old',
  'amqp-kit-of-a-later-release': 1,
  'x-delivery-count': 19,
  'x-acquired-count': 19,
  'x-stream-offset': 4,
  'x-death': [{ queue: 'old', reason: 'expired', count: 1 }],
  'x-first-death-queue': 'old',
  'x-last-death-reason': 'expired',
});

describeBroker("a message that is sent with another's headers", () => {
  const witness = useWitness();

  it('starts at attempt 1, with its own key', async () => {
    const [exchange, first, second] = ['orders', 'first', 'second'].map(uniqueName);
    const seen = inbox();
    const forward = (payload, { attempt, headers }: AmqpContext) =>
      attempt === 1 ? alwaysFails() : publisher.sendToQueue(second, payload, { headers });
    const provider = handlers({
      first: [{ exchange, queue: first, retry: { delaysMs: retryDelays(10) } }, forward],
      second: [{ queue: second }, (_, context) => seen.add(context)],
    });
    const { publisher } = await startApp(NO_RETRIES, { providers: [provider] });
    await publisher.publish(exchange, 'order.made', 1, { headers: OWN });

    const [{ attempt, exchange: from, routingKey, headers }] = await seen.received(1);
    expect([attempt, from, routingKey, headers]).toEqual([1, '', second, OWN]);
  });

  it("carries only the user's own, however it is sent", async () => {
    const queue = uniqueName('out');
    const options = { headers: FORWARDED };
    const { publisher, rpc } = await startApp({ topology: { queues: [queue] } });
    const withDefaults = await startApp({ defaults: { publish: options } });
    const client = newClient({ queue });
    const sends = [
      () => publisher.sendToQueue(queue, 1, options),
      () => publisher.publishAll([{ exchange: '', routingKey: queue, payload: 1, options }]),
      () => withDefaults.publisher.sendToQueue(queue, 1),
      () => void rpc.request('', queue, 1, options).catch(() => undefined),
      () => client.emit('event', new RmqRecord(1, options)),
      () => void client.send('ask', new RmqRecord(1, options)).subscribe({ error: () => undefined }),
    ];
    for (const send of sends) {
      await send();
      expect((await witness.take(queue)).properties.headers).toEqual(OWN);
    }
  });

  it('is an ordinary reply, and an ordinary request', async () => {
    const [service, plain] = ['service', 'plain'].map(uniqueName);
    @Controller()
    class Service {
      @MessagePattern('ask')
      ask() {
        return new RmqRecord('answer', { headers: FORWARDED });
      }
    }
    @Injectable()
    class Plain {
      @AmqpRpc({ queue: plain })
      ask(_: unknown, { attempt, routingKey }: AmqpContext) {
        return [attempt, routingKey];
      }
    }
    await startServer({ queue: service }, { controllers: [Service] });
    const { rpc } = await startApp({}, { providers: [Plain] });

    expect(await lastValueFrom(newClient({ queue: service }).send('ask', 1))).toBe('answer');
    expect(await rpc.request('', plain, 1, { headers: FORWARDED })).toEqual([1, plain]);
  });

  it.each([
    ['application/x-gzip', deflateSync],
    ['application/x-brotli', brotliCompressSync],
  ])('keeps the label %s only on a body that is compressed', async (compression, compress) => {
    const queue = uniqueName('out');
    const { publisher } = await startApp({ topology: { queues: [queue] } });
    const labelOn = async (payload: unknown) => {
      await publisher.sendToQueue(queue, payload, { headers: { compression } });
      return (await witness.take(queue)).properties.headers?.compression;
    };
    expect(await labelOn({ id: 1 })).toBeUndefined();
    expect(await labelOn(Buffer.from('plain bytes'))).toBeUndefined();
    expect(await labelOn(compress('{"id":1}'))).toBe(compression);
  });
});
