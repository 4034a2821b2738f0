/** How Nest's own integration tests use the RMQ transport, and `noAssert`, each run on that transport and on ours. */
import { Controller, Get, Param } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  Client,
  ClientProxyFactory,
  Ctx,
  EventPattern,
  MessagePattern,
  RmqContext,
  Transport,
  type ClientProxy,
} from '@nestjs/microservices';
import { AmqpClientProxy, AmqpServer } from 'nestjs-amqp-kit';
import { firstValueFrom, from, reduce } from 'rxjs';
import { closedAfterTest } from '../support/app.js';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { range } from '../support/handlers.js';
import { closedClient, listen, moduleOf, useBuiltInServers } from '../support/microservice.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

const builtIn = {
  server: (options) => ({ transport: Transport.RMQ, options }),
  client: (options): any => ({ transport: Transport.RMQ, options }),
};
const ours = {
  server: (options) => ({ strategy: new AmqpServer({ ...options, retry: false, sideQueues: { type: 'classic' } }) }),
  client: (options): any => ({ customClass: AmqpClientProxy, options }),
};

@Controller()
class Trucks {
  @MessagePattern('truck.*.where')
  where(@Ctx() context: RmqContext) {
    return context.getPattern();
  }

  @EventPattern('truck.lost')
  lost() {
    throw new Error('no signal');
  }

  @EventPattern('truck.parked')
  parked(@Ctx() context: RmqContext) {
    context.getChannelRef().ack(context.getMessage());
    throw new Error('after the ack');
  }
}

describeBroker(`Nest's RMQ transport, as its users set it up,`, () => {
  const witness = useWitness();
  const proxy = useProxy();
  const started = useBuiltInServers();

  async function start(transport: typeof builtIn | typeof ours, extra) {
    const options = { urls: [brokerUrl], ...extra };
    const { app } = await listen(transport.server(options), { controllers: [Trucks] });
    if (transport === builtIn) await started(app);
    return { client: closedClient(ClientProxyFactory.create(transport.client(options))) };
  }

  describe.each([
    ['on the built-in transport', builtIn],
    ['on ours', ours],
  ])('%s', (_, transport) => {
    it('serves HTTP requests whose controller asks its own hybrid app', async () => {
      const options = { urls: [brokerUrl], queue: uniqueName('hybrid'), queueOptions: { durable: false } };
      @Controller()
      class Counter {
        @Client(transport.client(options)) client: ClientProxy;

        @Get(':count')
        total(@Param('count') count: string) {
          return this.client.send<number>({ cmd: 'count' }, Number(count)).pipe(reduce((sum, n) => sum + n, 0));
        }

        @MessagePattern({ cmd: 'count' })
        count(length: number) {
          return from(range(length));
        }
      }
      const app = closedAfterTest(await NestFactory.create(moduleOf({ controllers: [Counter] }), { logger: false }));
      const microservice = app.connectMicroservice(transport.server(options));
      await app.startAllMicroservices();
      await app.listen(0, '127.0.0.1');
      closedClient(app.get(Counter).client);
      if (transport === builtIn) await started(microservice);
      const origin = await app.getUrl();

      const totals = await Promise.all(range(12).map(async (n) => (await fetch(`${origin}/${n + 2}`)).json()));

      expect(totals).toEqual(range(12).map((n) => ((n + 1) * (n + 2)) / 2));
    });

    it('with noAssert, uses a queue that has other arguments, and still declares and binds the exchange', async () => {
      const [queue, exchange] = [uniqueName('theirs'), uniqueName('fleet')];
      await witness.channel.assertQueue(queue, { maxLength: 99 });

      const { client } = await start(transport, { queue, exchange, wildcards: true, noAssert: true });

      expect(await firstValueFrom(client.send('truck.7.where', {}))).toBe('truck.7.where');
    });

    it(`with noAssert, binds no pattern of its own accord`, async () => {
      const [queue, exchange] = [uniqueName('theirs'), uniqueName('fleet')];
      await witness.channel.assertQueue(queue);
      await start(transport, { queue, exchange, queueOptions: { noAssert: true } });
      const returned = new Promise((resolve) => witness.channel.once('return', resolve));

      await witness.send(exchange, 'truck.lost', [1], { mandatory: true });

      expect(await returned).toMatchObject({ fields: { exchange } });
    });

    it('with noAssert, has a client bind the queue but never create it', async () => {
      const [queue, exchange, absent] = ['theirs', 'fleet', 'absent'].map(uniqueName);
      await witness.channel.assertQueue(queue, { maxLength: 99 });
      await witness.channel.assertExchange(exchange, 'topic');
      const connect = (options: object) =>
        closedClient(
          ClientProxyFactory.create(transport.client({ urls: [brokerUrl], noAssert: true, ...options })),
        ).connect();

      await connect({ queue, exchange, routingKey: 'truck.#' });
      await connect({ queue: absent });

      await witness.send(exchange, 'truck.7', [1]);
      expect([await witness.count(queue), await witness.exists(absent)]).toEqual([1, false]);
    });
  });

  it('with noAssert, parks a failed event, and uses an exchange of another type with one warning', async () => {
    const [queue, exchange] = [uniqueName('theirs'), uniqueName('fleet')];
    await witness.channel.assertQueue(queue);
    await witness.channel.assertExchange(exchange, 'direct');
    const options = { urls: [proxy().url], queue, exchange, exchangeType: 'topic', routingKey: 'k', noAssert: true };
    const { logs } = await listen(ours.server(options), { controllers: [Trucks] });
    proxy().cut();

    await witness.send(exchange, 'k', [{ pattern: 'truck.lost', data: 1 }]);

    await witness.holds(`${queue}.dead`, 1);
    expect(logs.filter(({ message }) => message.includes('With noAssert'))).toHaveLength(1);
  });

  it('with noAssert, fails to listen at once if the queue is missing, and does not create it', async () => {
    const queue = uniqueName('absent');

    await expect(start(ours, { queue, wildcards: true, noAssert: true })).rejects.toMatchObject({ code: 'NOT_FOUND' });

    expect(await witness.exists(queue)).toBe(false);
  });

  it(`with nackOnInternalError, dead-letters a failed event, but not one that was acked first`, async () => {
    const [queue, dead] = [uniqueName('service'), uniqueName('dead')];
    await witness.channel.assertQueue(dead);
    const queueOptions = { arguments: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead } };
    const { client } = await start(ours, {
      queue,
      queueOptions,
      noAck: false,
      nackOnInternalError: true,
      prefetchCount: 1,
    });

    for (const pattern of ['truck.parked', 'truck.lost']) await firstValueFrom(client.emit(pattern, 1));

    expect(JSON.parse((await witness.take(dead)).content).pattern).toBe('truck.lost');
    expect(await firstValueFrom(client.send('truck.*.where', {}))).toBe('truck.*.where');
    expect(await witness.count(dead)).toBe(0);
  });

  it(`with whenOffline: 'fail', fails a send at once while the broker is down`, async () => {
    const options = { urls: [proxy().url], queue: uniqueName('service'), timeoutMs: 3_600_000 };
    const client = closedClient(new AmqpClientProxy({ ...options, publishBuffer: { whenOffline: 'fail' } }));
    await client.connect();
    proxy().refuse();
    proxy().cut();
    await until(() => proxy().refused > 0, 'an attempt to reconnect');

    await expect(firstValueFrom(client.send('any', 1))).rejects.toMatchObject({ code: 'NOT_SENT' });
  });
});
