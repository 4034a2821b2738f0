import type { Browser, Clock, Delivery, DriverConnection } from '../../core/driver.js';
import { unsupported, type AmqpError } from '../../core/errors.js';
import { renewedCopy } from '../message/copies.js';
import type { Copier } from '../publishing/copier.js';
import { REAL_TIME } from '../support/clock.js';
import { unlessStalled } from './aborting.js';
import { CopyWindow, type Copy } from './copy-window.js';
import { countOf, OURS, precautionsFor, type Precautions } from './precautions.js';

/** A third of RabbitMQ's default consumer timeout, at which it takes back all that a channel holds, in any order. */
export const LONGEST_HOLD_MS = 10 * 60_000;

/** What a sweep is for. */
export interface SweepTask {
  /** Ends the sweep early: moves under way get a moment to finish, and the rest goes back in order. */
  readonly signal: AbortSignal | undefined;
  /** How many more messages it may need to see. With 0, the sweep ends. */
  wanted(): number;
  /** The most messages to take ahead of need. */
  readonly readAhead: number;
  /** Must settle the message, or call `keep` or `move`. A throw keeps it, and ends the sweep. */
  visit(delivery: Delivery, sweep: Sweep): Promise<void> | void;
  /** After each message. `total` is `Infinity` where it can't be learnt. */
  onTaken(taken: number, total: number): void;
  /** The sweep takes no more messages, and starts to hand back those that stay. */
  readonly onHandBack: (() => void) | undefined;
}

/**
 * Goes through a dead queue once. What it takes stays unacked until it is moved or dropped, so a sweep that dies halfway
 * loses nothing, and what it keeps goes back in its order. It ends after as many messages as there were at its start,
 * since a replayed message may be parked again meanwhile.
 */
export class Sweep {
  #browser!: Browser;
  /** How many messages there were at the start, as a lookup said and as the first browser did. */
  #counted = Infinity;
  #backlog: number | undefined;
  #taken = 0;
  #precautions: Precautions = OURS;
  /** Whether kept messages are written again, to reset their delivery count. Unknown before a browser's first message. */
  #renewing: boolean | undefined;
  /** How many kept messages the browser holds, and since when. */
  #kept = 0;
  #hold: { readonly clock: Clock; readonly since: number } | undefined;
  readonly #copies: CopyWindow;
  #thrown: { readonly error: unknown } | undefined;
  #ended: AmqpError | undefined;
  /** Set if the broker left the browser without an answer after the abort. */
  #stalled = false;

  constructor(
    private readonly connection: DriverConnection,
    private readonly queue: string,
    copier: Copier,
    private readonly task: SweepTask,
  ) {
    this.#copies = new CopyWindow(copier, task.signal);
  }

  async run(): Promise<void> {
    const { connection, queue, task } = this;
    if (!connection.openBrowser) throw unsupported(`this driver can't browse a queue`);
    this.#counted = await unlessStalled(countOf(connection, queue), task.signal);
    if (this.#counted === 0) return;
    this.#precautions = await unlessStalled(precautionsFor(connection, queue), task.signal);
    await this.#open();
    try {
      await this.#visitAll();
      task.onHandBack?.();
    } finally {
      await this.#close();
    }
    if (this.#thrown) throw this.#thrown.error;
    const failure = this.#copies.failure ?? this.#ended;
    if (failure) throw failure;
  }

  keep(delivery: Delivery): Promise<void> | void {
    if (this.#renewing)
      return this.move(delivery, { queue: this.queue, body: delivery.body, properties: renewedCopy(delivery) });
    const { clock = REAL_TIME } = delivery;
    this.#kept++;
    this.#hold ??= { clock, since: clock.now };
  }

  /** Resolves when there is room for the next move. If the copy fails, so does the sweep, and the message stays. */
  move(delivery: Delivery, copy: Copy, onMoved?: () => void): Promise<void> | void {
    const isRenewal = copy.queue === this.queue;
    return this.#copies.send(copy, (error) => {
      if (error === undefined && delivery.settle('accept')) onMoved?.();
      if (error && isRenewal) this.#renewing = false;
    });
  }

  get #total(): number {
    return this.#backlog ?? this.#counted;
  }

  get #isOver(): boolean {
    const { task } = this;
    const failed = this.#thrown !== undefined || this.#copies.failure !== undefined;
    return failed || task.signal?.aborted === true || task.wanted() === 0;
  }

  get #takesAll(): boolean {
    return this.#precautions.whole || this.#renewing === true;
  }

  async #visitAll(): Promise<void> {
    const { task } = this;
    while (this.#taken < this.#total && (!this.#isOver || this.#takesAll)) {
      const needed = Math.min(this.#total - this.#taken, this.#takesAll ? Infinity : task.wanted());
      const delivery = await this.#next(this.#isOver ? needed : Math.min(needed, task.readAhead));
      if (delivery === undefined) return;
      this.#backlog ??= this.#browser.backlog;
      await this.#visit(delivery);
      if (this.#hasHeldTooLong() && !this.#isOver && this.#taken < this.#total) await this.#holdAnew();
    }
  }

  async #visit(delivery: Delivery): Promise<void> {
    try {
      await (this.#isOver ? this.keep(delivery) : this.task.visit(delivery, this));
    } catch (error) {
      this.#thrown = { error };
      await this.keep(delivery);
    }
    try {
      this.task.onTaken(++this.#taken, this.#total);
    } catch (error) {
      this.#thrown ??= { error };
    }
  }

  async #next(wanted: number): Promise<Delivery | undefined> {
    const taking = this.#browser.next(this.#precautions.singly ? 1 : wanted);
    const delivery = await unlessStalled(taking, this.task.signal, () => (this.#stalled = true));
    // Every browser starts at the head, so no message has a higher count than its first.
    if (delivery) this.#renewing ??= this.#precautions.renews(delivery.deliveryCount);
    return delivery;
  }

  #hasHeldTooLong(): boolean {
    return this.#hold !== undefined && this.#hold.clock.now - this.#hold.since > LONGEST_HOLD_MS;
  }

  /** Hands the kept messages back and takes them again, which starts the broker's consumer timeout afresh. */
  async #holdAnew(): Promise<void> {
    let left = this.#kept;
    await this.#close();
    if (this.#ended) throw this.#ended;
    await this.#open();
    this.#backlog ??= this.#counted;
    for (; left > 0 && (!this.#isOver || this.#takesAll); left--) {
      const delivery = await this.#next(left);
      if (delivery === undefined) return;
      // This one is new to us: ours have gone to the back, or to someone else.
      if (!delivery.redelivered) return this.#visit(delivery);
      await this.keep(delivery);
    }
  }

  async #open(): Promise<void> {
    const opening = (this.connection as Required<DriverConnection>).openBrowser(this.queue);
    const closeWhenOpen = () => void opening.then((browser) => browser.close()).catch(() => undefined);
    this.#browser = await unlessStalled(opening, this.task.signal, closeWhenOpen);
    this.#kept = 0;
    this.#hold = this.#renewing = undefined;
  }

  async #close(): Promise<void> {
    await this.#copies.flush();
    if (this.#stalled) return void this.#browser.close();
    await this.#browser.close();
    this.#ended ??= await this.#browser.closed;
  }
}
