import assert from 'node:assert/strict';
import { Controller } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Ctx, EventPattern, MessagePattern, Payload } from '@nestjs/microservices';
import {
  AmqpClientProxy,
  AmqpConnection,
  AmqpServer,
  AmqpServerContext,
  type AmqpTransportEvents,
  type AmqpTransportOptions,
  type AmqpTransportStatus,
} from 'nestjs-amqp-kit';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { firstValueFrom } from 'rxjs';
import { equal, filled, has } from '../support/expect.js';
import { moduleOf, scenario, url, type Scene } from '../support/scene.js';

@Controller()
class Maths {
  @MessagePattern('maths.double')
  double(@Payload() number: number, @Ctx() context: AmqpServerContext) {
    assert.ok(context instanceof AmqpServerContext);
    const { exchange, headers } = context.getAmqpContext();
    return { result: number * 2, exchange, shop: headers.shop };
  }

  @EventPattern('maths.fail')
  fail() {
    throw new Error('failed');
  }
}

async function serve(scene: Scene, options: AmqpTransportOptions) {
  const server = new AmqpServer(options);
  const module = moduleOf({ controllers: [Maths] });
  await scene.closing(await NestFactory.createMicroservice(module, { strategy: server, logger: false })).listen();
  return { server, client: scene.closing(new AmqpClientProxy(options)) };
}

scenario('the transport answers requests and parks failed events', async (scene) => {
  const [exchange, queue] = [scene.name(), scene.name()];
  const { server, client } = await serve(scene, {
    url,
    queue,
    exchange,
    wildcards: true,
    timeoutMs: 20_000,
    retry: false,
    sideQueues: { type: 'classic' },
    serializer: { serialize: (packet) => ({ wrapped: packet }) },
    deserializer: { deserialize: ({ wrapped }) => wrapped },
  });
  assert.ok((await client.connect()) instanceof AmqpConnection);
  has(await firstValueFrom(client.send('maths.double', 21)), { result: 42, exchange });
  await client.emit('maths.fail', 1);
  has(await filled(1, () => server.deadLetters.list(queue)), [{ error: 'failed' }]);
  equal([server.unwrap().status, client.unwrap().status], ['ready', 'ready']);
  assert.ok(server.transportId);
});

scenario(`the transport takes the built-in one's options`, async (scene) => {
  const [exchange, queue] = [scene.name(), scene.name()];
  const { hostname, port, username, password, pathname } = new URL(url);
  const options: AmqpTransportOptions = {
    urls: [
      {
        protocol: 'amqp',
        hostname,
        port: Number(port || 5672),
        username: decodeURIComponent(username) || 'guest',
        password: decodeURIComponent(password) || 'guest',
        vhost: pathname.slice(1),
        locale: 'en_US',
        frameMax: 16_384,
        heartbeat: 20,
      },
    ],
    queue,
    queueOptions: {
      durable: true,
      exclusive: false,
      autoDelete: false,
      noAssert: false,
      arguments: { 'x-queue-type': 'classic' },
      messageTtl: 60_000,
      expires: 600_000,
      deadLetterExchange: exchange,
      deadLetterRoutingKey: 'late',
      maxLength: 10,
      maxPriority: 3,
      overflow: 'reject-publish',
      queueMode: 'default',
    },
    socketOptions: {
      heartbeatIntervalInSeconds: 20,
      reconnectTimeInSeconds: 1,
      connectionOptions: {
        timeout: 20_000,
        clientProperties: { connection_name: 'compat' },
        noDelay: true,
        keepAlive: true,
        keepAliveDelay: 1_000,
      },
    },
    exchange,
    exchangeType: 'fanout',
    exchangeArguments: {},
    headers: { shop: 7 },
    persistent: true,
    prefetchCount: 4,
    isGlobalPrefetchCount: false,
    noAck: true,
    noAssert: false,
    maxMessageSize: 10_000,
    maxConnectionAttempts: -1,
    replyQueue: 'amq.rabbitmq.reply-to',
    nackOnInternalError: true,
    gracefulShutdown: true,
    gracePeriod: 20_000,
  };
  const { client } = await serve(scene, options);
  equal(await firstValueFrom(client.send('maths.double', 2)), { result: 4, exchange, shop: 7 });
});

scenario('the transport tells its status', async (scene) => {
  const driver = new InMemoryBroker();
  const options: AmqpTransportOptions = { url: 'amqp://in-memory', queue: 'maths', driver };
  const server = scene.closing(new AmqpServer(options));
  const client = scene.closing(new AmqpClientProxy(options));
  const events: unknown[] = [];
  const listeners: AmqpTransportEvents = {
    connect: () => events.push('connect'),
    blocked: ({ reason }) => events.push(reason),
    unblocked: () => events.push('unblocked'),
    disconnect: ({ err }) => events.push(err?.code),
    error: (error) => events.push(error.code),
  };
  for (const event of ['connect', 'blocked', 'unblocked', 'disconnect'] as const) client.on(event, listeners[event]);
  const statuses: AmqpTransportStatus[] = [];
  client.status.subscribe((status) => statuses.push(status));
  const connects: string[] = [];
  server.on('connect', () => connects.push('server'));

  equal(await new Promise((resolve) => server.listen(resolve)), undefined);
  equal(await filled(1, connects), ['server']);
  await server.close();

  await client.emit('event', 1);
  driver.block('disk');
  await filled(2, events);
  equal(client.unwrap().status, 'blocked');
  driver.unblock();
  await filled(3, events);
  driver.refuseConnections();
  driver.disconnect();
  equal(await filled(4, events), ['connect', 'disk', 'unblocked', 'CONNECTION_LOST']);
  await client.close();
  equal(statuses, ['connected', 'blocked', 'unblocked', 'disconnected']);
});
