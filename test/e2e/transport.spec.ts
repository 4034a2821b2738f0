import { Controller, Inject, Injectable, UseGuards, UsePipes, ValidationPipe } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  ClientsModule,
  Ctx,
  EventPattern,
  MessagePattern,
  Payload,
  RmqRecordBuilder,
  RpcException,
  type ClientProxy,
  type RmqContext,
} from '@nestjs/microservices';
import { IsInt } from 'class-validator';
import {
  AmqpClientProxy,
  AmqpHealthIndicator,
  AmqpModule,
  AmqpServer,
  NonRetryableError,
  type AmqpServerContext,
} from 'nestjs-amqp-kit';
import { concat, lastValueFrom, of, toArray } from 'rxjs';
import { closedAfterTest, recordingLogger, startApp } from '../support/app.js';
import { brokerUrl, describeBroker, retryDelays, uniqueName } from '../support/broker.js';
import { latch, range } from '../support/handlers.js';
import { moduleOf, newClient, startServer, transportOptions } from '../support/microservice.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

type Handle = (data: any, context: AmqpServerContext) => unknown;

/** Takes the events `job` and `truck.*.gps`, and the requests `ask`. */
function controllerOf(handle: Handle) {
  @Controller()
  class Jobs {
    @EventPattern(['job', 'truck.*.gps'])
    take(@Payload() data: unknown, @Ctx() context: AmqpServerContext) {
      return handle(data, context);
    }

    @MessagePattern('ask')
    answer(@Payload() data: unknown, @Ctx() context: AmqpServerContext) {
      return handle(data, context);
    }
  }
  return Jobs;
}

async function serve(handle: Handle, options = {}, imports: any[] = []) {
  const queue = uniqueName('service');
  const settings = { queue, retry: { delaysMs: retryDelays(10) }, ...options };
  const calls: unknown[] = [];
  const controller = controllerOf((data, context) => (calls.push(data), handle(data, context)));
  const started = await startServer(settings, { imports, controllers: [controller] });
  const reaches = (count: string, wanted: number) =>
    until(() => started.counts()[count] === wanted, `${count} to be ${wanted}`);
  return {
    ...started,
    queue,
    calls,
    reaches,
    client: newClient({ ...settings, url: brokerUrl }),
    parked: () => started.server.deadLetters.list(queue),
  };
}

describeBroker('the transport', () => {
  const witness = useWitness();
  const proxy = useProxy();

  describe('an event', () => {
    it('is acked only when its handler has finished', async () => {
      const never = latch();
      const { client, reaches, server, queue } = await serve(() => never.opened, { shutdownTimeoutMs: 20 });
      await client.emit('job', 1);
      await reaches('inFlight', 1);
      await server.close();
      await witness.holds(queue, 1);
    });

    it('is retried, then parked with the error that was thrown, and can be replayed', async () => {
      let broken = true;
      const attempts: number[] = [];
      const { client, reaches, parked, server, queue, logs } = await serve((_, context) => {
        attempts.push(context.getAmqpContext().attempt);
        if (broken) throw new RangeError('out of stock');
      });
      await client.emit('job', 1);
      await reaches('parked', 1);
      expect(await parked()).toMatchObject([
        {
          payload: { pattern: 'job', data: 1 },
          reason: 'failed',
          error: 'out of stock',
          stack: expect.stringContaining('RangeError'),
        },
      ]);
      expect(logs.filter(({ level }) => level === 'error')).toHaveLength(1);
      broken = false;
      await server.deadLetters.replay(queue);
      await reaches('handled', 1);
      expect(attempts).toEqual([1, 2, 1]);
    });

    it('is parked at once when it is invalid, refused, hopeless or undecodable, and after its retries when unknown', async () => {
      class Order {
        @IsInt() id!: number;
      }
      @Controller()
      class Picky {
        @EventPattern('checked')
        @UsePipes(new ValidationPipe())
        checked(@Payload() _order: Order) {}

        @EventPattern('guarded')
        @UseGuards({ canActivate: () => false })
        guarded() {}

        @EventPattern('hopeless')
        hopeless() {
          throw new NonRetryableError('no such customer');
        }
      }
      const queue = uniqueName('service');
      const { server, counts } = await startServer(
        { queue, retry: { delaysMs: retryDelays(10) } },
        { controllers: [Picky] },
      );
      const client = newClient({ queue });
      for (const pattern of ['checked', 'guarded', 'hopeless', 'unknown']) await client.emit(pattern, { id: 'x' });
      witness.channel.sendToQueue(queue, Buffer.from('{"pattern'), { contentType: 'application/json' });
      await until(() => counts().parked === 5, 'all five to be parked');
      const letters = await server.deadLetters.list(queue);
      expect(letters.map(({ reason, attempts }) => `${reason} ${attempts}`).sort()).toEqual([
        'failed 1',
        'invalid 1',
        'refused 1',
        'undecodable 1',
        'unmatched 2',
      ]);
    });

    it.each([{}, { wildcards: true }])('may be a record without data, with the options %j', async (options) => {
      const { client, calls, reaches } = await serve(() => undefined, options);
      await client.emit('job', new RmqRecordBuilder().setOptions({ priority: 1 }).build());
      await reaches('handled', 1);
      expect(calls).toEqual([undefined]);
    });

    it.each(['topic', 'headers'])(`comes by someone else's binding to a %s exchange`, async (exchangeType) => {
      const exchange = uniqueName('fleet');
      const { calls, reaches, queue } = await serve(() => undefined, { exchange, exchangeType });
      await witness.channel.bindQueue(queue, exchange, 'billing', { team: 'billing' });
      await witness.send(exchange, 'other', [{ pattern: 'job', data: 'not bound' }]);
      await witness.send(exchange, 'billing', [{ pattern: 'job', data: 1 }], { headers: { team: 'billing' } });
      await reaches('handled', 1);
      expect(calls).toEqual([1]);
    });

    it(`goes to the queue's own dead-letter exchange if it has one`, async () => {
      const graveyard = uniqueName('graveyard');
      await witness.channel.assertQueue(graveyard);
      const queueOptions = { deadLetterExchange: '', deadLetterRoutingKey: graveyard };
      const { client, calls, queue } = await serve(() => Promise.reject(new Error('no')), { queueOptions });
      await client.emit('job', 1);
      await witness.holds(graveyard, 1);
      expect([calls.length, await witness.exists(`${queue}.dead`)]).toEqual([2, false]);
    });
  });

  describe('a plain message from another language', () => {
    it('is taken by its routing key, also when its fields look like an envelope', async () => {
      const exchange = uniqueName('fleet');
      const { calls, reaches } = await serve(() => undefined, { exchange });
      const payloads = [{ id: 1 }, { data: 2 }, { pattern: 'stripes', data: 3 }, null];
      await witness.send(exchange, 'truck.7.gps', payloads);
      witness.channel.publish(exchange, 'job', Buffer.from('hello'), { contentType: 'text/plain' });
      await reaches('handled', 5);
      expect(calls).toEqual([...payloads, 'hello']);
    });

    it('is answered without an envelope', async () => {
      const exchange = uniqueName('fleet');
      await serve((n) => (n < 0 ? Promise.reject(new RpcException('negative')) : of(n, n * 2)), { exchange });
      const { rpc } = await startApp();
      expect(await rpc.request(exchange, 'ask', 2)).toBe(4);
      expect(await lastValueFrom(rpc.requestStream(exchange, 'ask', 2).pipe(toArray()))).toEqual([2, 4]);
      await expect(rpc.request(exchange, 'ask', -1)).rejects.toMatchObject({
        code: 'RPC_REMOTE',
        remote: { message: 'negative' },
      });
    });

    it(`can't reach another handler than its routing key allows`, async () => {
      const exchange = uniqueName('fleet');
      const { calls, reaches, parked } = await serve(() => undefined, { exchange });
      await witness.send(exchange, 'truck.7.gps', [{ pattern: 'ask', data: 1 }]);
      await reaches('parked', 1);
      expect([calls, (await parked())[0].reason]).toEqual([[], 'refused']);
    });
  });

  describe('a handler written for RmqContext', () => {
    const settling = (data, context: RmqContext) =>
      void context.getChannelRef()[data.method](context.getMessage(), ...(data.args ?? []));

    it.each([false, true])('can ack by itself with noAck: %s', async (noAck) => {
      const { client, reaches, server, queue } = await serve(settling, { noAck, prefetchCount: 1 });
      for (const n of range(3)) await client.emit('job', { method: 'ack', n });
      await reaches('handled', 3);
      expect(server.unwrap().status).toBe('ready');
      await server.close();
      expect(await witness.count(queue)).toBe(0);
    });

    it('gets a delayed retry for a requeue, and parking for a discard', async () => {
      const { client, reaches, parked } = await serve(settling, { noAck: false });
      await client.emit('job', { method: 'nack', args: [false, false] });
      await client.emit('job', { method: 'reject' });
      await reaches('parked', 2);
      expect((await parked()).map(({ attempts }) => attempts)).toEqual([1, 2]);
    });

    it('can ack later and cumulatively, and is warned once about not having acked', async () => {
      const contexts: RmqContext[] = [];
      const { client, reaches, counts, logs } = await serve((_, context) => void contexts.push(context), {
        noAck: false,
      });
      for (const n of range(3)) await client.emit('job', n);
      await until(() => contexts.length === 3 && counts().inFlight === 0, 'three unacked events');
      expect(counts().handled).toBe(0);
      expect(logs.filter(({ message }) => message.includes('without settling'))).toHaveLength(1);
      contexts[1].getChannelRef().ack(contexts[1].getMessage(), true);
      expect(counts().handled).toBe(2);
      contexts[2].getChannelRef().ackAll();
      await reaches('handled', 3);
    });

    it('can ack through its AmqpContext instead, and is not warned', async () => {
      const handle: Handle = (_, context) => context.getAmqpContext().ack();
      const { client, reaches, counts, logs } = await serve(handle, { ack: 'manual' });
      await client.emit('job', 1);
      await reaches('handled', 1);
      await until(() => counts().inFlight === 0, 'the handler to return');
      expect(logs.filter(({ message }) => message.includes('without settling'))).toEqual([]);
    });

    it('has its answered requests acked even if it forgets', async () => {
      const { client } = await serve((n) => n, { noAck: false, prefetchCount: 1 });
      for (const n of range(3)) expect(await lastValueFrom(client.send('ask', n))).toBe(n);
    });

    it('sees the message as amqplib gives it, and is told what the channel cannot do', async () => {
      let context!: RmqContext;
      const { client, reaches, queue } = await serve((_, given) => void (context = given));
      await client.emit('job', 1);
      await reaches('handled', 1);
      expect(context.getMessage()).toMatchObject({
        content: Buffer.from('{"pattern":"job","data":1}'),
        fields: { exchange: '', routingKey: queue, redelivered: false, deliveryTag: 1 },
        properties: { deliveryMode: 2, timestamp: expect.any(Number), headers: {} },
      });
      expect(() => context.getChannelRef().sendToQueue('other', Buffer.alloc(0))).toThrow(
        /use AmqpClientProxy or AmqpPublisher/,
      );
    });
  });

  describe('the server', () => {
    it('uses a serializer and an asynchronous deserializer on both ends', async () => {
      const wrapping = {
        serializer: { serialize: (packet) => ({ wrapped: packet }) },
        deserializer: { deserialize: (value) => Promise.resolve(value.wrapped) },
      };
      const { client } = await serve((n) => of(n, n + 1, n + 2), wrapping);
      expect(await lastValueFrom(client.send('ask', 1).pipe(toArray()))).toEqual([1, 2, 3]);
    });

    it.each([
      ['a value', () => ({ n: 1n })],
      ['the last value of a stream', () => of(1n)],
      ['an early value of a stream', () => concat(of(1n), of(2), of(3))],
    ])('answers with an error, once, when %s cannot be encoded', async (_, handle) => {
      const { client, calls, reaches } = await serve(handle);
      await expect(lastValueFrom(client.send('ask', 1))).rejects.toEqual({
        status: 'error',
        message: 'Internal server error',
      });
      await reaches('handled', 1);
      expect(calls).toHaveLength(1);
    });

    it('holds events and replies to maxMessageSize, also with a deserializer', async () => {
      const deserializer = { deserialize: (value) => value };
      const { client, reaches, parked } = await serve((n) => 'x'.repeat(n), { maxMessageSize: 100, deserializer });
      await client.emit('job', 'x'.repeat(100));
      await reaches('parked', 1);
      expect(await parked()).toMatchObject([
        { reason: 'undecodable', error: expect.stringContaining('maxInboundBodyBytes') },
      ]);
      await expect(lastValueFrom(client.send('ask', 100))).rejects.toMatchObject({ code: 'INVALID_MESSAGE' });
    });

    it('runs the processing hooks around each message', async () => {
      const steps: string[] = [];
      const { server, client, reaches } = await serve(() => void steps.push('handler'));
      server.setOnProcessingStartHook(
        (_, context: any, done) => void (steps.push(`start ${context.getPattern()}`), done()),
      );
      server.setOnProcessingEndHook(() => steps.push('end'));
      await client.emit('job', 1);
      await reaches('handled', 1);
      expect(steps).toEqual(['start job', 'handler', 'end']);
    });

    it('reports its status and events through an outage', async () => {
      const { app, client, reaches } = await serve(() => undefined, { url: proxy().url });
      const seen: string[] = [];
      app.status.subscribe((status) => seen.push(status));
      for (const event of ['connect', 'disconnect']) app.on(event, () => seen.push(`on ${event}`));
      proxy().cut();
      await until(() => seen.length >= 5, 'the recovery');
      expect(seen).toEqual(['connected', 'disconnected', 'on disconnect', 'connected', 'on connect']);
      await client.emit('job', 1);
      await reaches('handled', 1);
    });

    it('rejects listen() with the cause, and without the password', async () => {
      const error = await serve(() => undefined, { password: 'wr0ng-secret' }).catch((thrown) => thrown);
      expect(error.code).toBe('AUTH_FAILED');
      expect(error.message).not.toContain('wr0ng-secret');
    });

    it('says in one line that draining first needs AmqpModule, unless that is imported', async () => {
      const hints = ({ logs }) => logs.filter(({ message }) => message.includes(`Add AmqpModule`)).length;
      expect([hints(await serve(() => undefined)), hints(await serve(() => undefined, {}, [AmqpModule]))]).toEqual([
        1, 0,
      ]);
    });

    it('says what it waits for in a hybrid app with AmqpModule that is never initialised', async () => {
      const { logs, logger } = recordingLogger();
      const root = moduleOf({ imports: [AmqpModule], controllers: [controllerOf(() => undefined)] });
      const app = closedAfterTest(await NestFactory.create(root, { logger }));
      const options = { queue: uniqueName('service'), retry: false, startup: { wait: false, timeoutMs: 20 } } as const;
      app.connectMicroservice({ strategy: new AmqpServer(transportOptions(options)) });
      await app.startAllMicroservices();
      await until(() => logs.some(({ message }) => message.includes('call app.init()')), 'the warning');
    });

    it('in a hybrid app with AmqpModule, consumes after every init and drains before any destroy', async () => {
      const queue = uniqueName('service');
      const steps: string[] = [];
      const slow = latch();
      @Injectable()
      class Database {
        onModuleInit = () => steps.push('init');
        onModuleDestroy = () => steps.push('destroy');
      }
      const controller = controllerOf(async () => {
        steps.push('start');
        await slow.opened;
        steps.push('finish');
      });
      await newClient({ queue }).emit('job', 1);

      const root = moduleOf({ imports: [AmqpModule], controllers: [controller], providers: [Database] });
      const app = closedAfterTest(await NestFactory.create(root, { logger: recordingLogger().logger }));
      app.connectMicroservice({ strategy: new AmqpServer(transportOptions({ queue, name: 'jobs', retry: false })) });
      await app.startAllMicroservices();
      expect((await witness.channel.checkQueue(queue)).consumerCount).toBe(0);
      await app.init();
      await until(() => steps.includes('start'), 'the handler');
      const health = app.get(AmqpHealthIndicator);
      expect(health.check('amqp').amqp).toEqual({ status: 'up', connections: { jobs: 'ready' } });

      const closed = app.close();
      await until(() => health.check('amqp').amqp.status === 'down', 'the drain to begin');
      slow.open();
      await closed;
      expect([steps, await witness.count(queue)]).toEqual([['init', 'start', 'finish', 'destroy'], 0]);
    });
  });

  describe('the client', () => {
    it('works as customClass, keeps what it emits before the server exists, and flushes when the app closes', async () => {
      const queue = uniqueName('service');
      @Injectable()
      class Shop {
        constructor(@Inject('JOBS') readonly jobs: ClientProxy) {}
      }
      const imports = [
        ClientsModule.register([{ name: 'JOBS', customClass: AmqpClientProxy, options: transportOptions({ queue }) }]),
      ];
      const { app } = await startApp(null, { imports, providers: [Shop] });
      for (const n of range(100)) app.get(Shop).jobs.emit('job', n);
      await app.close();
      expect(await witness.count(queue)).toBe(100);
    });

    it('fails an emit that no queue takes, or whose data is missing', async () => {
      const client = newClient({ exchange: uniqueName('fleet') });
      await expect(lastValueFrom(client.emit('nobody', 1))).rejects.toMatchObject({ code: 'UNROUTABLE' });
      await expect(lastValueFrom(client.emit('job', null))).rejects.toThrow(/invalid data or message pattern/);
    });

    it('gives send a deadline, after which the request leaves the queue', async () => {
      const queue = uniqueName('unserved');
      const client = newClient({ queue, timeoutMs: 1_500 });
      await client.connect();
      const call = lastValueFrom(client.send('ask', 1)).catch((error) => error);
      await witness.holds(queue, 1);
      expect(await call).toMatchObject({ code: 'RPC_TIMEOUT' });
      await witness.holds(queue, 0);
    });

    it(`can share the server's options, noAck: false included`, async () => {
      const { client } = await serve((n) => n + 1, { noAck: false });
      expect(await lastValueFrom(client.send('ask', 1))).toBe(2);
    });

    it('names the cause of a refused login without waiting for a deadline', async () => {
      const client = newClient({ queue: uniqueName('service'), password: 'wr0ng-secret', timeoutMs: 600_000 });
      await expect(client.connect()).rejects.toMatchObject({ code: 'AUTH_FAILED' });
      await expect(client.emit('job', 1)).rejects.toMatchObject({ code: 'AUTH_FAILED' });
      await expect(lastValueFrom(client.send('ask', 1))).rejects.toMatchObject({ code: 'AUTH_FAILED' });
    });

    it('fails rather than repeat values when a server starts its stream again', async () => {
      const queue = uniqueName('restarting');
      const client = newClient({ queue });
      await client.connect();
      const seen: unknown[] = [];
      const failure = client
        .send('ask', 1)
        .forEach((value) => seen.push(value))
        .catch((error) => error);
      const { replyTo, correlationId } = (await witness.take(queue)).properties;
      for (const place of [0, 1, 0]) {
        await witness.send('', replyTo, [{ response: place }], {
          correlationId,
          headers: { 'amqp-kit-rpc-stream': place },
        });
      }
      expect([(await failure).code, seen]).toEqual(['CONNECTION_LOST', [0, 1]]);
    });

    it('connects again when it is used after a close', async () => {
      const { client } = await serve((n) => n);
      await client.connect();
      await client.close();
      expect(await lastValueFrom(client.send('ask', 1))).toBe(1);
    });
  });
});
