/** One controller and one set of expectations for every pairing, so that ours can be seen to do what Nest's own does. */
import { Controller } from '@nestjs/common';
import {
  ClientRMQ,
  Ctx,
  EventPattern,
  MessagePattern,
  Payload,
  RmqContext,
  RmqRecordBuilder,
  RpcException,
  Transport,
} from '@nestjs/microservices';
import { AmqpClientProxy, AmqpServer } from 'nestjs-amqp-kit';
import { concat, EMPTY, from, lastValueFrom, of, throwError, timer, map, concatMap, toArray } from 'rxjs';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { closedClient, listen, useBuiltInServers } from '../support/microservice.js';
import { until } from '../support/wait.js';

function controllerWith(events: unknown[]) {
  @Controller()
  class Service {
    @MessagePattern('echo')
    echo({ value }: { value?: unknown }) {
      return value;
    }

    @MessagePattern({ role: 'maths', cmd: 'sum' }, Transport.RMQ)
    sum(numbers: number[]) {
      return Promise.resolve(numbers.reduce((a, b) => a + b));
    }

    @MessagePattern(42)
    numbered() {
      return 'by number';
    }

    @MessagePattern('stream')
    stream(kind: string) {
      if (kind === 'empty') return EMPTY;
      if (kind === 'slow') return from([1, 2, 3]).pipe(concatMap((n) => timer(1).pipe(map(() => n))));
      return kind === 'failing'
        ? concat(of(1), timer(1).pipe(concatMap(() => throwError(() => new RpcException('dry')))))
        : of(1, null, 3);
    }

    @MessagePattern('fail')
    fail(kind: string) {
      if (kind === 'plain') throw new Error('a secret');
      throw new RpcException(kind === 'text' ? 'no luck' : { code: 7 });
    }

    @MessagePattern('inspect')
    inspect(@Payload() data: unknown, @Ctx() context: RmqContext) {
      const { headers, priority, messageId, contentType } = context.getMessage().properties;
      return {
        data,
        pattern: context.getPattern(),
        tenant: headers.tenant,
        app: headers.app,
        priority,
        messageId,
        contentType,
      };
    }

    @MessagePattern('truck.*.where')
    where(@Ctx() context: RmqContext) {
      return context.getPattern();
    }

    @EventPattern('truck.#')
    anyTruck(@Payload() data: unknown, @Ctx() context: RmqContext) {
      events.push(['any', context.getPattern(), data]);
    }

    @EventPattern('created')
    created(data: unknown) {
      events.push(['created', data]);
    }

    @EventPattern('created')
    alsoCreated(data: unknown) {
      events.push(['also', data]);
    }
  }
  return Service;
}

const builtInServer = (options) => ({ transport: Transport.RMQ, options });
const ourServer = (options) => ({
  strategy: new AmqpServer({ ...options, retry: false, sideQueues: { type: 'classic' } }),
});

describeBroker('the built-in RMQ transport and ours', () => {
  const started = useBuiltInServers();

  describe.each([
    ['ClientRMQ to ServerRMQ', ClientRMQ, builtInServer],
    ['ClientRMQ to AmqpServer', ClientRMQ, ourServer],
    ['AmqpClientProxy to ServerRMQ', AmqpClientProxy, builtInServer],
    ['AmqpClientProxy to AmqpServer', AmqpClientProxy, ourServer],
  ])('%s', (_, Client: any, serverOf) => {
    async function start(extra = {}) {
      const events: unknown[] = [];
      const options = {
        urls: [brokerUrl],
        queue: uniqueName('service'),
        queueOptions: { durable: true, maxPriority: 5 },
        ...extra,
      };
      const { app } = await listen(serverOf(options), { controllers: [controllerWith(events)] });
      if (serverOf === builtInServer) await started(app);
      const client = closedClient(new Client({ ...options, headers: { app: 'shop', tenant: 'default' } }));
      const all = (pattern, data) => lastValueFrom(client.send(pattern, data).pipe(toArray()));
      const failure = (pattern, data) =>
        all(pattern, data).then(
          () => 'no failure',
          (error) => error,
        );
      return { client, events, all, failure };
    }

    it('carries values, null and nothing', async () => {
      const { all } = await start();
      for (const value of [0, '', false, null, 'text', { deep: [1] }])
        expect(await all('echo', { value })).toEqual([value]);
      expect(await all('echo', {})).toEqual([]);
      expect(await all('echo', { value: Buffer.from([1]) })).toEqual([{ type: 'Buffer', data: [1] }]);
    });

    it('finds object and number patterns, whatever the order of their keys', async () => {
      const { all } = await start();
      expect([
        await all({ role: 'maths', cmd: 'sum' }, [1, 2]),
        await all({ cmd: 'sum', role: 'maths' }, [3, 4]),
      ]).toEqual([[3], [7]]);
      expect(await all(42, {})).toEqual(['by number']);
    });

    it('carries streams', async () => {
      const { all, client } = await start();
      expect([await all('stream', 'quick'), await all('stream', 'slow'), await all('stream', 'empty')]).toEqual([
        [1, null, 3],
        [1, 2, 3],
        [],
      ]);
      const seen: unknown[] = [];
      const error = await client
        .send('stream', 'failing')
        .forEach((value) => seen.push(value))
        .catch((thrown) => thrown);
      expect([seen, error]).toEqual([[1], { status: 'error', message: 'dry' }]);
    });

    it('carries errors, and says when a pattern is unknown', async () => {
      const { failure } = await start();
      expect(await failure('fail', 'text')).toEqual({ status: 'error', message: 'no luck' });
      expect(await failure('fail', 'object')).toEqual({ code: 7 });
      expect(await failure('fail', 'plain')).toEqual({ status: 'error', message: 'Internal server error' });
      expect(await failure('unknown', {})).toBe('There is no matching message handler defined in the remote service.');
    });

    it('runs every handler of an event', async () => {
      const { client, events } = await start();
      await lastValueFrom(client.emit('created', { id: 1 }));
      await until(() => events.length === 2, 'both handlers');
      expect(events.sort()).toEqual([
        ['also', { id: 1 }],
        ['created', { id: 1 }],
      ]);
    });

    it(`turns a record's options into properties`, async () => {
      const { all } = await start();
      const options = {
        headers: { tenant: 'acme' },
        priority: 3,
        messageId: 'm-1',
        contentType: 'application/vnd.shop',
      };
      expect(await all('inspect', new RmqRecordBuilder({ id: 1 }).setOptions(options).build())).toEqual([
        {
          data: { id: 1 },
          pattern: 'inspect',
          tenant: 'acme',
          app: 'shop',
          priority: 3,
          messageId: 'm-1',
          contentType: 'application/vnd.shop',
        },
      ]);
    });

    it('routes wildcards and object patterns through an exchange', async () => {
      const { all, client, events } = await start({ wildcards: true, exchange: uniqueName('fleet') });
      expect(await all('truck.7.where', {})).toEqual(['truck.7.where']);
      expect(await all({ cmd: 'sum', role: 'maths' }, [1, 2])).toEqual([3]);
      await lastValueFrom(client.emit('truck.7.gps.eu', 1));
      await until(() => events.length === 1, 'the event');
      expect(events).toEqual([['any', 'truck.7.gps.eu', 1]]);
    });

    it('publishes to a fanout exchange', async () => {
      const { client, events } = await start({ exchange: uniqueName('all'), exchangeType: 'fanout' });
      await lastValueFrom(client.emit('created', 1));
      await until(() => events.length === 2, 'both handlers');
    });
  });
});
