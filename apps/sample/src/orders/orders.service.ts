import { Injectable } from '@nestjs/common';
import { Ctx } from '@nestjs/microservices';
import { AmqpContext, AmqpSubscribe } from 'nestjs-amqp-kit';
import { AmqpOutbox, AmqpTransaction } from 'nestjs-amqp-kit/outbox';
import { EntityManager } from 'typeorm';
import { RepairOrder } from '../workshop/repair-order.contract.js';
import { Database } from './database.js';
import { Booking, Order } from './entities.js';

@Injectable()
export class OrdersService {
  constructor(
    private readonly database: Database,
    private readonly outbox: AmqpOutbox<EntityManager>,
  ) {}

  /** The row and the message commit together, or neither does. */
  place(truck: string, part: string) {
    return this.database.source.transaction(async (manager) => {
      await manager.insert(Order, { truck, part });
      return this.outbox.in(manager).publish(RepairOrder, { part }, { params: { id: truck }, orderKey: truck });
    });
  }

  /** One booking for each order, however often its message arrives. */
  @AmqpSubscribe(RepairOrder, { queue: 'fleet.bookings', inbox: true })
  async book(_order: unknown, @Ctx() context: AmqpContext, @AmqpTransaction() manager: EntityManager) {
    await manager.insert(Booking, { truck: context.params.id });
  }
}
