import { Injectable } from '@nestjs/common';
import { AmqpSubscribe, type ContextOf, type PayloadOf } from 'nestjs-amqp-kit';
import { RepairOrder } from './repair-order.contract.js';

export const REPAIRS = 'fleet.repairs';

@Injectable()
export class WorkshopService {
  readonly stock = new Map([['brake pad', 40]]);
  /** The latest part fitted, by truck. */
  readonly fitted = new Map<string, string>();

  /** An order that the stock can't fill is tried twice more, and then parked in `fleet.repairs.dead`. */
  @AmqpSubscribe(RepairOrder, { queue: REPAIRS, retry: { delaysMs: [500, 2_000] } })
  repair({ part, quantity }: PayloadOf<typeof RepairOrder>, context: ContextOf<typeof RepairOrder>) {
    const left = (this.stock.get(part) ?? 0) - quantity;
    if (left < 0) throw new Error(`Out of stock: ${part}`);
    this.stock.set(part, left);
    this.fitted.set(context.params.id, part);
  }
}
