import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Logger } from '@nestjs/common';
import { AmqpConnection, AmqpPublisher } from 'nestjs-amqp-kit';

const PARKED_WITHIN_MS = 10_000;

/** What each depot sends, and how often. They don't use the contract, so nothing checks their orders on the way out. */
const ORDERS = [
  { depot: 'Hamburg', count: 23, payload: { part: 'gearbox', quantity: 1 } },
  { depot: 'Lyon', count: 9, payload: { part: 'brake pad', quantity: -2 } },
  { depot: 'Porto', count: 4, payload: { part: 'windscreen', quantity: 1 } },
  { depot: 'Gdańsk', count: 2, payload: Buffer.from('{"part":"brake pad","quantity":') },
];

/** Parks some repair orders, so that the console has something to show. */
@Injectable()
export class BadOrders {
  private readonly logger = new Logger(BadOrders.name);

  constructor(
    private readonly publisher: AmqpPublisher,
    private readonly connection: AmqpConnection,
  ) {}

  async park() {
    this.logger.log('Sending repair orders that the workshop cannot fill. Warnings and errors will follow.');
    const orders = ORDERS.flatMap(({ count, ...order }) => Array.from({ length: count }, () => order));
    for (const [index, { depot, payload }] of orders.entries()) {
      const options = { contentType: 'application/json', headers: { depot } };
      await this.publisher.publish('fleet.workshop', `truck.${101 + 37 * index}.repair`, payload, options);
    }
    const parked = () => this.connection.stats().subscriptions['WorkshopService.repair'].parked;
    const deadline = performance.now() + PARKED_WITHIN_MS;
    while (parked() < orders.length && performance.now() < deadline) await sleep(100);
  }
}
