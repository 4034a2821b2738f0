import { expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { AmqpTestingModule, InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { AppModule } from './app.module.js';

it('charges an order without RabbitMQ', async () => {
  const app = await Test.createTestingModule({ imports: [AppModule, AmqpTestingModule.forRoot()] }).compile();
  await app.init();
  try {
    const broker = app.get(InMemoryBroker);
    broker.publish('orders', 'order.eu.created', { id: '7' });
    await broker.idle({ timeoutMs: 30_000 });

    expect(broker.published()).toMatchObject([{ routingKey: 'order.eu.paid', payload: { id: '7' } }]);
  } finally {
    await app.close();
  }
}, 60_000);
