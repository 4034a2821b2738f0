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

/** The built-in server leaves a rejection unhandled if it is closed before the confirm of a reply. Call it in a `describe` body. */
export function useBuiltInConfirms(): (app: INestMicroservice) => void {
  const channels: any[] = [];
  afterEach(async () => {
    for (const channel of channels.splice(0))
      await until(() => channel._unconfirmedMessages.length === 0, 'its confirms');
  });
  return (app) => void channels.push(...app.unwrap<any>()._channels);
}
