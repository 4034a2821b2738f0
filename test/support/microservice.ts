import { Module, type INestMicroservice, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { ClientProxy } from '@nestjs/microservices';
import { AmqpClientProxy, AmqpServer, type AmqpTransportOptions } from 'nestjs-amqp-kit';
import { brokerOptions, closedAfterTest, recordingLogger } from './app.js';
import { until } from './wait.js';

const clients: ClientProxy[] = [];

afterEach(() => Promise.all(clients.splice(0).map((client) => client.close())));

export function closedClient<T extends ClientProxy>(client: T): T {
  clients.push(client);
  return client;
}

export function moduleOf(metadata: ModuleMetadata) {
  @Module(metadata)
  class AppModule {}
  return AppModule;
}

export function transportOptions(options: AmqpTransportOptions): AmqpTransportOptions {
  return { ...brokerOptions(), sideQueues: { type: 'classic' }, ...options };
}

export function newClient(options: AmqpTransportOptions): AmqpClientProxy {
  return closedClient(new AmqpClientProxy(transportOptions(options)));
}

/** Starts a standalone microservice on any transport. */
export async function listen(transport: object, metadata: ModuleMetadata) {
  const { logs, logger } = recordingLogger();
  const app = closedAfterTest(
    await NestFactory.createMicroservice(moduleOf(metadata), { ...transport, logger, abortOnError: false }),
  );
  await app.listen();
  return { app, logs };
}

export async function startServer(options: AmqpTransportOptions, metadata: ModuleMetadata) {
  const server = new AmqpServer(transportOptions(options));
  const counts = () => Object.values(server.unwrap().stats().subscriptions)[0];
  return { server, counts, ...(await listen({ strategy: server }, metadata)) };
}

/**
 * The built-in server awaits neither the start of its consumer nor the confirms of its replies, and leaves a rejection
 * unhandled if it is closed before them. Call this in a `describe` body, and await its result for each such server.
 */
export function useBuiltInServers(): (app: INestMicroservice) => Promise<unknown> {
  const wrappers: any[] = [];
  afterEach(async () => {
    for (const wrapper of wrappers.splice(0))
      await until(() => wrapper._messages.length + wrapper._unconfirmedMessages.length === 0, 'its confirms');
  });
  return (app) => {
    const [wrapper] = app.unwrap<any>()._channels;
    wrappers.push(wrapper);
    // The broker counts the consumer before the server has read the answer, so only the server can tell.
    return until(() => wrapper._channel?.consumers.size, 'its consumer');
  };
}
