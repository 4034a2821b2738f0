import { AmqpConnection, RabbitMQModule, RabbitRPC, RabbitSubscribe } from '@golevelup/nestjs-rabbitmq';
import { Injectable } from '@nestjs/common';
import { keysOf } from '../messages.mjs';
import { classWith, startApp } from './nest-app.mjs';

export const rootOf = (job) =>
  RabbitMQModule.forRoot({
    uri: job.url,
    exchanges: [{ name: job.exchange, type: job.exchangeType }],
    prefetchCount: job.prefetch,
    defaultPublishOptions: { persistent: job.persistent },
    connectionManagerOptions: { connectionOptions: { noDelay: true } },
  });

export async function open(job, onMessage) {
  const { exchange } = job;
  const options = { exchange, routingKey: keysOf(job)[0], queue: job.queue, queueOptions: { durable: true } };
  const handlers = [];
  if (job.serve) handlers.push({ decorator: RabbitRPC(options), method: (payload) => payload });
  const subscriptions = job.queuePerHandler
    ? keysOf(job).map((routingKey, index) => ({ ...options, routingKey, queue: `${job.queue}.${index}` }))
    : [options];
  for (const own of onMessage ? subscriptions : [])
    handlers.push({ decorator: RabbitSubscribe(own), method: (payload) => onMessage(payload) });
  const app = await startApp({ imports: [rootOf(job)], providers: [classWith(Injectable(), handlers)] });
  const connection = app.get(AmqpConnection);
  return {
    confirm: (key, payload, done, fail) => connection.publish(exchange, key, payload).then(done, fail),
    request: (routingKey, payload, done, fail) =>
      connection.request({ exchange, routingKey, payload }).then(done, fail),
    close: () => app.close(),
  };
}
