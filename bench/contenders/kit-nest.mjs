import { Injectable } from '@nestjs/common';
import { AmqpConnection, AmqpModule, AmqpPublisher, AmqpRpc, AmqpRpcClient, AmqpSubscribe } from 'nestjs-amqp-kit';
import { bindingsOf } from '../messages.mjs';
import { classWith, startApp } from './nest-app.mjs';

/** Every option on, and none of them ever reached. */
const FLOW_CONTROL = {
  defaults: {
    timeoutMs: 30_000,
    rateLimit: { max: 1_000_000, perMs: 1_000 },
    breaker: true,
    retry: { rules: [{ when: TypeError, delaysMs: [] }] },
  },
  middleware: [{ publish: () => undefined, consume: (_, next) => next() }],
  propagate: ['x-request-id'],
};

export async function open(job, onMessage) {
  const { exchange, url, delays, sideQueues, startupTimeoutMs: timeoutMs } = job;
  const topology = { exchanges: [{ name: exchange, type: job.exchangeType }] };
  const app = await startApp({
    imports: [
      AmqpModule.forRoot({
        url,
        topology,
        delays,
        sideQueues,
        startup: { timeoutMs },
        ...(job.flowControl && FLOW_CONTROL),
      }),
    ],
    providers: [classWith(Injectable(), onMessage || job.serve ? handlers(job, onMessage) : [])],
  });
  const publisher = app.get(AmqpPublisher);
  const rpc = app.get(AmqpRpcClient);
  const options = job.persistent ? undefined : { persistent: false };
  return {
    confirm: (key, payload, done, fail) => publisher.publish(exchange, key, payload, options).then(done, fail),
    delay: (key, payload, delayMs, to = exchange) => publisher.publish(to, key, payload, { delayMs }),
    undeliverable: () => app.get(AmqpConnection).stats().subscriptions[`${delays.name}.due`].parked,
    request: (key, payload, done, fail) => rpc.request(exchange, key, payload).then(done, fail),
    close: () => app.close(),
  };
}

function handlers(job, onMessage) {
  const { exchange, prefetch } = job;
  const bindings = bindingsOf(job);
  return Array.from({ length: job.handlers }, (_, index) => {
    const routingKey = bindings.filter((_, position) => position % job.handlers === index);
    const queue = job.queuePerHandler ? `${job.queue}.${index}` : job.queue;
    const options = { exchange, routingKey, queue, prefetch };
    return job.serve
      ? { decorator: AmqpRpc(options), method: (payload) => payload }
      : { decorator: AmqpSubscribe(options), method: (payload) => onMessage(payload) };
  });
}
