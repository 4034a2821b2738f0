/** Boots the README's example, which is written beside this file as app.module.ts, and sends an order through it. */
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { AmqpConnection, AmqpPublisher } from 'nestjs-amqp-kit';
import { AppModule } from './app.module.js';

async function main() {
  const app = await NestFactory.createApplicationContext(AppModule);
  const connection = app.get(AmqpConnection);
  const paid: unknown[] = [];
  await connection.subscribe(
    { exchange: 'orders', routingKey: 'order.*.paid', queue: { temporary: true } },
    (payment, { routingKey }) => paid.push({ routingKey, payment }),
  );

  await app.get(AmqpPublisher).publish('orders', 'order.eu.created', { id: '7' });
  const handled = () => Object.values(connection.stats().subscriptions).map((stats) => stats.handled);
  while (handled().includes(0)) await sleep(10);

  assert.deepEqual(handled(), [1, 1, 1]);
  assert.deepEqual(paid, [{ routingKey: 'order.eu.paid', payment: { id: '7' } }]);
  await app.close();
  console.log('The order was paid.');
}

void main();
