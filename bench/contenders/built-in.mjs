import { Controller } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientsModule, Ctx, EventPattern, MessagePattern, Payload, Transport } from '@nestjs/microservices';
import { keysOf } from '../messages.mjs';
import { classWith, moduleWith, QUIET, startApp } from './nest-app.mjs';

export async function open(job, onMessage) {
  const options = {
    urls: [job.url],
    queue: job.queue,
    queueOptions: { durable: true },
    persistent: job.persistent,
    prefetchCount: job.prefetch,
    socketOptions: { connectionOptions: { noDelay: true } },
  };
  const [pattern] = keysOf(job);
  if (onMessage) return serve(options, EventPattern(pattern), onMessage);

  const server = job.serve ? await serve(options, MessagePattern(pattern), (payload) => payload) : undefined;
  const app = await startApp({
    imports: [ClientsModule.register([{ name: 'RMQ', transport: Transport.RMQ, options }])],
  });
  const client = app.get('RMQ');
  await client.connect();
  return {
    confirm: (key, payload, complete, error) => client.emit(key, payload).subscribe({ complete, error }),
    request: (key, payload, next, error) => client.send(key, payload).subscribe({ next, error }),
    close: () => app.close().then(() => server?.close()),
  };
}

/** With manual acks: by default the transport lets the broker forget a message before it is handled. */
async function serve(options, decorator, handle) {
  const method = (payload, context) => {
    const result = handle(payload);
    context.getChannelRef().ack(context.getMessage());
    return result;
  };
  const controller = classWith(Controller(), [{ decorator, method, parameters: [Payload(), Ctx()] }]);
  const server = await NestFactory.createMicroservice(moduleWith({ controllers: [controller] }), {
    ...QUIET,
    transport: Transport.RMQ,
    options: { ...options, noAck: false },
  });
  await server.listen();
  return { close: () => server.close() };
}
