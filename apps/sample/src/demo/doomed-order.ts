import { Injectable, Logger } from '@nestjs/common';
import { AmqpDeadLetters, type DeadLetter } from 'nestjs-amqp-kit';
import { OrdersService } from '../orders/orders.service.js';
import { REPAIRS } from '../workshop/workshop.service.js';

/** Orders a part that the workshop lacks, to show a message being retried and parked. */
@Injectable()
export class DoomedOrder {
  private readonly logger = new Logger(DoomedOrder.name);
  private messageId: string | undefined;

  constructor(
    private readonly orders: OrdersService,
    private readonly deadLetters: AmqpDeadLetters,
  ) {}

  async place() {
    this.logger.log('Ordering a part that is out of stock. Two warnings and an error will follow.');
    ({ messageId: this.messageId } = await this.orders.place('7', 'gearbox'));
  }

  async findParked(): Promise<DeadLetter | undefined> {
    return (await this.deadLetters.list(REPAIRS, { limit: 1, filter: { messageId: this.messageId } })).at(0);
  }
}
