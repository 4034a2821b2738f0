import type { TopologyAdmin } from '../../core/driver.js';
import type { QueueSpec } from '../../core/topology.js';
import { REAL_TIME } from '../support/clock.js';

const POLL_MS = 20;

/** The limits past which a queue drops its oldest message. `Infinity` where it has none. */
export function dropLimitsOf({ arguments: table }: QueueSpec): { messages: number; bytes: number } {
  const drops = (table['x-overflow'] ?? 'drop-head') === 'drop-head';
  const limitOf = (name: string) => (drops ? Number(table[name] ?? Infinity) : Infinity);
  return { messages: limitOf('x-max-length'), bytes: limitOf('x-max-length-bytes') };
}

/** Holds copies back while their queue is full. It would confirm them all, and drop as many older messages. */
export class Room {
  isFull = false;

  /** Upper bounds of what the queue has. AMQP can't count bytes, so theirs falls only when the queue is empty. */
  #messages = Infinity;
  #bytes = Infinity;
  #underWay = 0;
  #turn: Promise<unknown> = Promise.resolve();

  private constructor(
    private readonly admin: TopologyAdmin,
    private readonly queue: string,
    private readonly limits: ReturnType<typeof dropLimitsOf>,
  ) {}

  /** `undefined` for a queue that drops nothing. */
  static in(spec: QueueSpec, admin: TopologyAdmin): Room | undefined {
    const limits = dropLimitsOf(spec);
    return Math.min(limits.messages, limits.bytes) < Infinity ? new Room(admin, spec.name, limits) : undefined;
  }

  /** Calls `copy` once its message fits, in the order of the calls. Rejects after an abort, or if counting fails. */
  async fill(bytes: number, signal: AbortSignal, copy: () => Promise<void>): Promise<void> {
    await (this.#turn = this.#turn.then(() => this.#reserve(bytes, signal)));
    await copy().finally(() => this.#underWay--);
  }

  async #reserve(bytes: number, signal: AbortSignal): Promise<void> {
    while (!this.#fits(bytes)) {
      signal.throwIfAborted();
      if (this.isFull) await new Promise<void>((resolve) => REAL_TIME.after(POLL_MS, resolve));
      // Read first, since a copy may arrive and be confirmed just after the count.
      const underWay = this.#underWay;
      this.#messages = underWay + ((await this.admin.findQueue(this.queue))?.messages ?? 0);
      if (this.#messages === 0) this.#bytes = 0;
      this.isFull = !this.#fits(bytes);
    }
    this.#messages++;
    this.#bytes += bytes;
    this.#underWay++;
  }

  #fits(bytes: number): boolean {
    return this.#messages === 0 || (this.#messages < this.limits.messages && this.#bytes + bytes <= this.limits.bytes);
  }
}
