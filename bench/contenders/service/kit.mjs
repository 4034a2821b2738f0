/** A handler as a real service has it: behind enhancers, with a contract, or traced. */
import { Injectable } from '@nestjs/common';
import { Payload } from '@nestjs/microservices';
import { AmqpModule, AmqpSubscribe, defineMessage } from 'nestjs-amqp-kit';
import { openTelemetry } from 'nestjs-amqp-kit/otel';
import { keysOf } from '../../messages.mjs';
import { classWith, startApp } from '../nest-app.mjs';
import { enhanced } from './enhancers.mjs';
import { orderSchema } from './schema.mjs';

export async function open(job, onMessage) {
  const { url, queue, prefetch } = job;
  const address = { exchange: { name: job.exchange, type: job.exchangeType }, routingKey: keysOf(job)[0] };
  const decorator = job.contract
    ? AmqpSubscribe(defineMessage({ ...address, schema: orderSchema }), { queue, prefetch })
    : AmqpSubscribe({ ...address, queue, prefetch });
  const handler = { decorator, method: (payload) => onMessage(payload) };
  return startApp({
    imports: [AmqpModule.forRoot({ url, instrumentation: job.tracing && openTelemetry() })],
    providers: [classWith(Injectable(), [job.enhancers ? enhanced(handler, Payload()) : handler])],
  });
}
