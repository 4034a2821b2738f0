import type { Browser, Delivery, DriverConnection } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { OutboundProperties } from '../../core/message.js';
import { hasCode } from '../supervisor/explain.js';
import { Monitor } from '../support/monitor.js';
import type { Copier } from './copier.js';
import { deadQueueSpec } from './format.js';

const MAX_MOVES_IN_FLIGHT = 64;
/** RabbitMQ 4 deletes a message after 20 deliveries by default, and every sweep is one. */
const RENEW_FROM_COUNT = 15;

/**
 * One pass over a dead queue. What it takes stays unacked until it is moved or dropped, so a sweep that dies halfway
 * loses nothing, and what it keeps goes back in its order.
 */
export class Sweep {
  #moving = 0;
  #failure: AmqpError | undefined;
  /** Whether kept messages are written again, to reset their delivery count. */
  #renewing = false;
  readonly #progress = new Monitor();

  private constructor(
    private readonly connection: DriverConnection,
    private readonly queue: string,
    private readonly browser: Browser,
    /** How many messages there were at the start. A replayed message may be parked again while we sweep. */
    private readonly total: number,
    private readonly copier: Copier,
  ) {}

  static async open(connection: DriverConnection, queue: string, copier: Copier): Promise<Sweep> {
    if (!connection.openBrowser) throw new AmqpError('UNSUPPORTED', `this driver can't browse a queue`);
    const total = await countOf(connection, queue);
    return new Sweep(connection, queue, await connection.openBrowser(queue), total, copier);
  }

  /** Calls `visit` for one message after another, until there are no more or `satisfied` holds. */
  async run(satisfied: () => boolean, visit: (delivery: Delivery) => Promise<void> | void): Promise<void> {
    let thrown: { error: unknown } | undefined;
    try {
      for (let taken = 0; taken < this.total; taken++) {
        const delivery = await this.browser.next();
        if (delivery === undefined) break;
        if (taken === 0) this.#renewing = delivery.deliveryCount >= RENEW_FROM_COUNT && !(await this.#hasNoLimit());
        const over = () => satisfied() || thrown !== undefined || this.#failure !== undefined;
        try {
          await (over() ? this.keep(delivery) : visit(delivery));
        } catch (error) {
          thrown = { error };
        }
        // A quorum queue puts what comes back behind what came back before. Order holds only if all of that is taken.
        if (over() && !this.#renewing && delivery.deliveryCount === 0) break;
      }
    } finally {
      await this.#close();
    }
    if (thrown) throw thrown.error;
    if (this.#failure) throw this.#failure;
  }

  keep(delivery: Delivery): Promise<void> | void {
    if (!this.#renewing || this.#failure) return;
    const { headers: { 'x-delivery-count': _count, ...headers } = {}, ...properties } = delivery.exactProperties();
    return this.move(delivery, this.queue, { ...properties, headers });
  }

  drop(delivery: Delivery): void {
    delivery.settle('accept');
  }

  /** Resolves when there is room for the next move, not when this one is done. */
  async move(delivery: Delivery, queue: string, properties: OutboundProperties): Promise<void> {
    this.#moving++;
    void this.copier.copy(queue, delivery.body, properties).then((error) => {
      if (error) this.#failure ??= error;
      else this.drop(delivery);
      this.#moving--;
      this.#progress.notify();
    });
    await this.#progress.until(() => this.#moving < MAX_MOVES_IN_FLIGHT);
  }

  /** True if the queue was declared with our arguments. One that someone else made may have a delivery limit. */
  async #hasNoLimit(): Promise<boolean> {
    const spec = { ...deadQueueSpec('', 'quorum'), name: this.queue };
    return (await this.connection.topology?.declareQueue(spec).catch(() => undefined)) !== undefined;
  }

  async #close(): Promise<void> {
    await this.#progress.until(() => this.#moving === 0);
    await this.browser.close();
    this.#failure ??= await this.browser.closed;
  }
}

/** Infinity where the driver or the user's permissions don't let us count. */
async function countOf(connection: DriverConnection, queue: string): Promise<number> {
  if (!connection.topology) return Infinity;
  try {
    const found = await connection.topology.findQueue(queue);
    if (found) return found.messages;
  } catch (error) {
    if (hasCode(error, 'ACCESS_REFUSED')) return Infinity;
    throw error;
  }
  throw new AmqpError('NOT_FOUND', 'there is no such queue');
}
