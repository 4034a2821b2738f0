import { Injectable } from '@nestjs/common';
import { AmqpModule, AmqpPublisher, AmqpSubscribe } from 'nestjs-amqp-kit';
import { rabbitStream } from 'nestjs-amqp-kit/stream';
import { classWith, startApp } from './nest-app.mjs';

/** The whole module, since the stream driver has no client of its own. */
export async function open(job, onMessage) {
  const app = await startApp({
    imports: [AmqpModule.forRoot({ url: job.url, driver: rabbitStream() })],
    providers: [classWith(Injectable(), onMessage ? [handler(job, onMessage)] : [])],
  });
  const publisher = app.get(AmqpPublisher);
  return {
    confirm: (_key, body, done, fail) => publisher.sendToQueue(job.queue, body).then(done, fail),
    close: () => app.close(),
  };
}

function handler({ queue: name, prefetch, batch: size }, onMessage) {
  const options = { queue: { name, type: 'stream' }, stream: { from: 'first' }, prefetch };
  if (!size) return { decorator: AmqpSubscribe(options), method: (body) => onMessage(body) };
  return {
    decorator: AmqpSubscribe({ ...options, batch: { size, waitMs: 10 } }),
    method(bodies) {
      for (const body of bodies) onMessage(body);
    },
  };
}
