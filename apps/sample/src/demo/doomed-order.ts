import { Injectable, Logger } from '@nestjs/common';
import { AmqpDeadLetters, AmqpPublisher, type DeadLetter } from 'nestjs-amqp-kit';
import { RepairOrder } from '../workshop/repair-order.contract.js';
import { REPAIRS } from '../workshop/workshop.service.js';

/** Orders a part that the workshop lacks, to show a message being retried and parked. */
@Injectable()
export class DoomedOrder {
  private readonly logger = new Logger(DoomedOrder.name);
  private messageId: string | undefined;

  constructor(
    private readonly publisher: AmqpPublisher,
    private readonly deadLetters: AmqpDeadLetters,
  ) {}

  async place() {
    this.logger.log('Ordering a part that is out of stock. Two warnings and an error will follow.');
    ({ messageId: this.messageId } = await this.publisher.publish(
      RepairOrder,
      { part: 'gearbox' },
      { params: { id: '7' } },
    ));
  }

  async findParked(): Promise<DeadLetter | undefined> {
    return (await this.deadLetters.list(REPAIRS, { limit: 1, filter: { messageId: this.messageId } })).at(0);
  }
}
