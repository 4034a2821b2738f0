import { Injectable, ValidationPipe } from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { IsInt } from 'class-validator';
import { AmqpContext, AmqpPublisher, AmqpSubscribe } from 'nestjs-amqp-kit';
import { startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { until } from '../support/wait.js';

class OrderDto {
  @IsInt() id!: number;
}

describeBroker('a first app, with no options but the URL', () => {
  it('confirms, validates, retries, parks and replays', async () => {
    const [orders, billing, receipts] = ['orders', 'billing', 'receipts'].map(uniqueName);
    const paid: unknown[] = [];

    @Injectable()
    class Billing {
      constructor(private readonly publisher: AmqpPublisher) {}

      @AmqpSubscribe({ exchange: orders, routingKey: 'order.{region}.created', queue: billing })
      async charge(order: OrderDto, context: AmqpContext) {
        if (order.id === 2 && context.attempt === 1) throw new Error('the bank is busy');
        await this.publisher.publish(orders, `order.${context.params.region}.paid`, { id: order.id });
      }

      @AmqpSubscribe({ exchange: orders, routingKey: 'order.*.paid', queue: receipts })
      sendReceipt(payment: OrderDto, context: AmqpContext) {
        paid.push([payment.id, context.routingKey]);
      }
    }

    const { publisher, deadLetters, connection, health } = await startApp(
      {},
      { providers: [Billing, { provide: APP_PIPE, useValue: new ValidationPipe() }] },
    );
    expect(health.check('amqp')).toEqual({ amqp: { status: 'up', connections: { default: 'ready' } } });

    const confirm = await publisher.publish(orders, 'order.eu.created', { id: 1 });
    expect(confirm).toEqual({ exchange: orders, routingKey: 'order.eu.created', messageId: expect.any(String) });
    await publisher.publish(orders, 'order.us.created', { id: 2 });
    await publisher.publish(orders, 'order.eu.created', { id: 'three' });
    await expect(publisher.publish(orders, 'order.eu.craeted', {})).rejects.toMatchObject({ code: 'UNROUTABLE' });

    await until(() => paid.length === 2, 'both payments');
    expect(paid).toEqual([
      [1, 'order.eu.paid'],
      [2, 'order.us.paid'],
    ]);
    expect(await deadLetters.list(billing)).toMatchObject([
      { payload: { id: 'three' }, reason: 'invalid', error: expect.stringContaining('id must be an integer') },
    ]);

    expect(await deadLetters.replay(billing)).toBe(1);
    await until(() => connection.stats().subscriptions['Billing.charge'].parked === 2, 'the second parking');
    expect(await deadLetters.purge(billing)).toBe(1);
    expect(connection.stats().subscriptions['Billing.charge']).toMatchObject({ handled: 2, retried: 1, inFlight: 0 });
  });
});
