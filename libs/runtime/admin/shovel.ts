import type { Delivery, DriverConnection, Receiver } from '../../core/driver.js';
import { asAmqpError, type AmqpError } from '../../core/errors.js';
import { requeuedCopy } from '../message/copies.js';
import { deathsOf } from '../message/deaths.js';
import { deadQueueName, isDeadQueueName, storedOrigin, storedRedeliveries } from '../message/stored-format.js';
import type { Copier } from '../publishing/copier.js';
import { REAL_TIME } from '../support/clock.js';
import { Monitor } from '../support/monitor.js';
import { originOf } from './dead-letter.js';
import type { Room } from './room.js';

const PREFETCH = 200;
/** Above any app's, so that the queue's own consumers get nothing that the shovel has room for. */
const PRIORITY = 2 ** 31 - 1;
const RETRY_MS = 500;

/** Consumes a queue, and copies each message to another before it acks it. */
export class Shovel {
  moved = 0;
  inFlight = 0;
  /** When the last message came, not counting a retry, since a retry queue holds on to those while their queue is missing. */
  lastArrivalAt = REAL_TIME.now;
  /** Why copies are being tried again. */
  trouble: AmqpError | undefined;
  /** Why it can't go on. */
  failure: AmqpError | undefined;

  readonly #changes = new Monitor();
  readonly #stopping = new AbortController();
  #receiver!: Receiver;
  #ended = false;
  #expectsEnd = false;

  private constructor(
    private readonly copier: Copier,
    private readonly from: string,
    private readonly to: string,
    private readonly room: Room | undefined,
  ) {}

  static async start(
    connection: DriverConnection,
    copier: Copier,
    from: string,
    to: string,
    room?: Room,
  ): Promise<Shovel> {
    const shovel = new Shovel(copier, from, to, room);
    const onDelivery = (delivery: Delivery) => void shovel.#move(delivery);
    shovel.#receiver = await connection.openReceiver({
      queue: from,
      prefetch: PREFETCH,
      priority: PRIORITY,
      onDelivery,
    });
    void shovel.#receiver.closed.then((error) => {
      shovel.#ended = true;
      if (error?.code !== 'NOT_FOUND' || !shovel.#expectsEnd) shovel.failure ??= error;
      shovel.#changes.notify();
    });
    return shovel;
  }

  /** Why `to` takes no copies just now. */
  get holdUp(): string | undefined {
    return this.room?.isFull ? 'it is at its length limit, and would drop the oldest' : this.trouble?.message;
  }

  /**
   * Runs `remove`, which deletes the queue, while still consuming it. A message that slips in at the last moment so reaches
   * the shovel, and is copied all the same. Resolves with whether all copies were confirmed in time.
   */
  async through(remove: () => Promise<void>, timeoutMs: number): Promise<boolean> {
    this.#expectsEnd = true;
    try {
      await remove();
    } finally {
      await this.#changes.until(() => this.#ended, Math.min(timeoutMs, 4 * RETRY_MS));
      await this.#changes.until(() => this.inFlight === 0, timeoutMs);
    }
    return this.inFlight === 0 && this.failure === undefined;
  }

  /** What isn't copied by then goes back to its queue. */
  async stop(): Promise<void> {
    await this.#receiver.stop();
    await this.#changes.until(() => this.inFlight === 0, 4 * RETRY_MS);
    this.#stopping.abort();
    await this.#receiver.close();
  }

  async #move(delivery: Delivery): Promise<void> {
    const { signal } = this.#stopping;
    const isRetry =
      delivery.exchange === '' && deathsOf(delivery.properties)[0]?.queue.startsWith(`${this.from}.retry.`);
    if (!isRetry) this.lastArrivalAt = REAL_TIME.now;
    this.inFlight++;
    const copy = () => this.#copy(delivery, signal);
    try {
      await (this.room ? this.room.fill(delivery.body.length, signal, copy) : copy());
    } catch (error) {
      if (!signal.aborted) this.failure ??= asAmqpError(error, 'PROTOCOL_ERROR');
    }
    this.inFlight--;
    this.#changes.notify();
  }

  async #copy(delivery: Delivery, signal: AbortSignal): Promise<void> {
    for (;;) {
      const properties = requeuedCopy(delivery, this.#originOf(delivery), storedRedeliveries(delivery));
      const error = (this.trouble = await this.copier.copy(this.to, delivery.body, properties, signal));
      if (error === undefined) {
        delivery.settle('accept');
        this.moved++;
      } else if (error.code === 'INVALID_MESSAGE' || error.code === 'ACCESS_REFUSED') {
        this.failure ??= error;
      } else if (!signal.aborted) {
        await this.#changes.until(() => signal.aborted, RETRY_MS);
        continue;
      }
      return;
    }
  }

  /** A copy goes straight to its queue, so it carries the address that handlers are to see. */
  #originOf(delivery: Delivery) {
    const { exchange, routingKey } = delivery;
    if (isDeadQueueName(this.from)) return originOf(delivery, this.from.slice(0, -deadQueueName('').length));
    return storedOrigin(delivery) ?? { exchange, routingKey, attempts: 0 };
  }
}
