/** The same service on golevelup. Its handler calls the schema, and OpenTelemetry's amqplib instrumentation traces it. */
import { Injectable } from '@nestjs/common';
import { AmqplibInstrumentation } from '@opentelemetry/instrumentation-amqplib';
import { keysOf } from '../../messages.mjs';
import { classWith, startApp } from '../nest-app.mjs';
import { enhanced } from './enhancers.mjs';
import { orderSchema } from './schema.mjs';

export async function open(job, onMessage) {
  // It patches amqplib as that loads.
  if (job.tracing) new AmqplibInstrumentation();
  const { RabbitPayload, RabbitSubscribe } = await import('@golevelup/nestjs-rabbitmq');
  const { rootOf } = await import('../golevelup.mjs');
  const { exchange, queue } = job;
  const handler = {
    decorator: RabbitSubscribe({ exchange, routingKey: keysOf(job)[0], queue, queueOptions: { durable: true } }),
    method: (payload) => onMessage(job.contract ? orderSchema.parse(payload) : payload),
  };
  return startApp({
    imports: [rootOf(job)],
    providers: [classWith(Injectable(), [job.enhancers ? enhanced(handler, RabbitPayload()) : handler])],
  });
}
