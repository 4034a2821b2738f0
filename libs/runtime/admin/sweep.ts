import type { Browser, Delivery, DriverConnection } from '../../core/driver.js';
import { AmqpError, hasCode, unsupported } from '../../core/errors.js';
import { renewedCopy, type CopyProperties } from '../message/copies.js';
import { deadQueueSpec } from '../message/stored-format.js';
import type { Copier } from '../publishing/copier.js';
import { Monitor } from '../support/monitor.js';
import { unlessStalled } from './aborting.js';

const MAX_MOVES_IN_FLIGHT = 64;

/** A quorum queue counts each sweep as a delivery, and deletes a message at its limit. These keep a sweep harmless. */
interface Precautions {
  /** Whether to take every message, since what is handed back may go to the back (RabbitMQ 3.13, with no limit). */
  readonly whole: boolean;
  /** Whether to write the messages again, given the highest delivery count. That resets their counts. */
  readonly renews: (count: number) => boolean;
}

const OURS: Precautions = { whole: false, renews: () => false };
/** Declared with other arguments, so with any limit or none. */
const FOREIGN: Precautions = { whole: true, renews: (count) => count > 0 };
/** The user may not ask. RabbitMQ 4's default limit is 20, so a count past that shows that it doesn't apply. */
const UNKNOWN: Precautions = { whole: false, renews: (count) => count >= 15 && count <= 20 };

/** Follows a long sweep, and can end it early. */
export interface SweepWatch {
  /** Ends the sweep early: moves under way get a moment to finish, and the rest goes back in order. */
  readonly signal?: AbortSignal;
  /** After each message. `total` is `Infinity` where it can't be learnt. */
  onTaken?(taken: number, total: number): void;
}

export interface Copy {
  readonly queue: string;
  readonly body: Uint8Array;
  readonly properties: CopyProperties;
}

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
  /** Gives up on the copies under way. */
  readonly #copying = new AbortController();
  /** Set if the broker left the browser without an answer after the abort. */
  #stalled = false;

  private constructor(
    private readonly queue: string,
    private readonly browser: Browser,
    /** How many messages there were at the start. A replayed message may be parked again while we sweep. */
    private readonly total: number,
    private readonly precautions: Precautions,
    private readonly copier: Copier,
    private readonly watch: SweepWatch,
  ) {}

  static async open(connection: DriverConnection, queue: string, copier: Copier, watch: SweepWatch): Promise<Sweep> {
    if (!connection.openBrowser) throw unsupported(`this driver can't browse a queue`);
    const total = await unlessStalled(countOf(connection, queue), watch.signal);
    const precautions = total > 0 ? await unlessStalled(precautionsFor(connection, queue), watch.signal) : OURS;
    const opening = connection.openBrowser(queue);
    const closeWhenOpen = () => void opening.then((browser) => browser.close()).catch(() => undefined);
    const browser = await unlessStalled(opening, watch.signal, closeWhenOpen);
    return new Sweep(queue, browser, total, precautions, copier, watch);
  }

  /** Calls `visit` for one message after another, until there are no more or `satisfied` holds. */
  async run(satisfied: () => boolean, visit: (delivery: Delivery) => Promise<void> | void): Promise<void> {
    const { watch } = this;
    let thrown: { error: unknown } | undefined;
    const over = () => satisfied() || watch.signal?.aborted || thrown !== undefined || this.#failure !== undefined;
    try {
      for (let taken = 0; taken < this.total && (!over() || this.precautions.whole || this.#renewing); taken++) {
        const delivery = await unlessStalled(this.browser.next(), watch.signal, () => (this.#stalled = true));
        if (delivery === undefined) break;
        // Every sweep starts at the head, so no message has a higher count.
        if (taken === 0) this.#renewing = this.precautions.renews(delivery.deliveryCount);
        try {
          await (over() ? this.keep(delivery) : visit(delivery));
        } catch (error) {
          thrown = { error };
          await this.keep(delivery);
        }
        try {
          watch.onTaken?.(taken + 1, this.total);
        } catch (error) {
          thrown ??= { error };
        }
      }
    } finally {
      await this.#close();
    }
    if (thrown) throw thrown.error;
    if (this.#failure) throw this.#failure;
  }

  keep(delivery: Delivery): Promise<void> | void {
    if (this.#renewing)
      return this.move(delivery, { queue: this.queue, body: delivery.body, properties: renewedCopy(delivery) });
  }

  /** Resolves when there is room for the next move, not when this one is done. */
  async move(delivery: Delivery, { queue, body, properties }: Copy, onMoved?: () => void): Promise<void> {
    this.#moving++;
    void this.copier.copy(queue, body, properties, this.#copying.signal).then((error) => {
      if (error) this.#failure ??= error;
      else if (delivery.settle('accept')) onMoved?.();
      if (error && queue === this.queue) this.#renewing = false;
      this.#moving--;
      this.#progress.notify();
    });
    if (this.#moving >= MAX_MOVES_IN_FLIGHT) await this.#awaitMoves(MAX_MOVES_IN_FLIGHT - 1);
  }

  /** Waits until at most `left` are under way. A copy that is given up on fails the sweep, and its message stays. */
  async #awaitMoves(left: number): Promise<void> {
    const finished = this.#progress.until(() => this.#moving <= left);
    await unlessStalled(finished, this.watch.signal).catch(() => this.#copying.abort(this.watch.signal?.reason));
    await finished;
  }

  async #close(): Promise<void> {
    await this.#awaitMoves(0);
    if (this.#stalled) return void this.browser.close();
    await this.browser.close();
    this.#failure ??= await this.browser.closed;
  }
}

/** Infinity where the driver or the user's permissions don't let us count. */
export async function countOf(connection: DriverConnection, queue: string): Promise<number> {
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

/** Declaring a queue that exists changes nothing, and tells whether it has these arguments. */
async function precautionsFor({ topology }: DriverConnection, name: string): Promise<Precautions> {
  if (!topology) return UNKNOWN;
  for (const type of ['quorum', 'classic'] as const) {
    try {
      await topology.declareQueue({ ...deadQueueSpec('', type), name });
      return OURS;
    } catch (error) {
      if (hasCode(error, 'ACCESS_REFUSED')) return UNKNOWN;
      if (!hasCode(error, 'TOPOLOGY_MISMATCH', 'PRECONDITION_FAILED')) throw error;
    }
  }
  return FOREIGN;
}
