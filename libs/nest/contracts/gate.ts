import { AsyncResource } from 'node:async_hooks';
import { asAmqpError, type AmqpError } from '../../core/errors.js';
import {
  bufferFull,
  onAbort,
  PendingPublish,
  sizeOf,
  unfinished,
  type Publisher,
  type PublishListener,
  type PublishOptions,
  type Runtime,
} from '../../runtime/index.js';
import { exchangeOf, isContract } from '../contract.js';
import { Drafts, type Draft } from './drafts.js';

/** A message whose schema is at work, or that came after such a one. */
interface Waiter {
  /** Holds its place in the outbox, and is never sent. */
  readonly standIn: PendingPublish;
  approved: boolean;
  readonly send: () => void;
  readonly refuse: (error: AmqpError) => void;
  /** Stops its timer, and its listening to the caller's signal. */
  readonly disarm: () => void;
}

const UNHEARD = { onSettled: () => undefined };

/**
 * The way to a connection's publisher. A message passes straight through, unless an asynchronous schema holds it or an
 * earlier one for its exchange back: then it waits its turn, within its deadline and the publish buffer's bounds.
 */
export class Gate {
  readonly #publisher: Publisher;
  readonly #drafts: Drafts;
  /** By exchange, in order. None is empty. */
  readonly #lines = new Map<string, Set<Waiter>>();

  constructor(runtime: Runtime) {
    this.#publisher = runtime.publisher;
    this.#drafts = new Drafts(runtime);
    runtime.env.changes.observe(() => this.closed && this.#turnAllAway());
  }

  get closed(): boolean {
    return this.#publisher.outbox.line.link.ended;
  }

  /** Never throws. */
  publish(exchange: string, key: string, payload: unknown, options: PublishOptions | undefined, to: PublishListener) {
    if (this.#lines.size > 0 && this.#lines.has(exchange)) this.#publishLater(exchange, key, payload, options, to);
    else this.#publisher.publish(exchange, key, payload, options, to);
  }

  /** Never throws. */
  publishContract(contract: unknown, payload: unknown, options: unknown, to: PublishListener): void {
    const [exchange, key] = isContract(contract) ? [exchangeOf(contract), contract.routingKey] : ['', ''];
    this.#admit(exchange, key, () => this.#drafts.of(contract, payload, options), to);
  }

  /** Apart from `publish`, whose every call would otherwise pay for this closure's scope. */
  #publishLater(
    exchange: string,
    key: string,
    payload: unknown,
    options: PublishOptions | undefined,
    to: PublishListener,
  ) {
    this.#admit(exchange, key, () => this.#drafts.plain(exchange, key, payload, options), to);
  }

  #admit(exchange: string, key: string, compose: () => Draft, listener: PublishListener): void {
    let draft: Draft;
    try {
      draft = compose();
    } catch (error) {
      return this.#publisher.refuse(exchange, key, asAmqpError(error, 'INVALID_MESSAGE'), listener);
    }
    const { routingKey, payload, options, approval } = draft;
    if (approval === undefined && !this.#lines.has(exchange)) {
      return this.#publisher.publish(exchange, routingKey, payload, options, listener);
    }
    // The message may be turned away before anyone has looked at this.
    approval?.catch(() => undefined);
    const deadline = performance.now() + draft.timeoutMs;
    const standIn = standInFor(draft);
    const fits = () => this.#publisher.outbox.fits(standIn);
    const enter = () => this.#enter(draft, listener, standIn, deadline);
    if (fits() || listener.onWaiting === undefined) return enter();
    listener.onWaiting(this.#waitFor(() => fits() || this.closed, deadline, enter));
  }

  async #waitFor(room: () => boolean, deadline: number, enter: () => void): Promise<void> {
    // Another who waited may have been quicker.
    while (!room() && performance.now() < deadline) {
      await this.#publisher.departures.until(room, deadline - performance.now());
    }
    enter();
  }

  #enter(draft: Draft, listener: PublishListener, standIn: PendingPublish, deadline: number): void {
    const { exchange, routingKey, payload, options, approval } = draft;
    const { signal } = options;
    const { outbox } = this.#publisher;
    // Bound, so that a trace continues from the caller and not from the message ahead.
    const refuse = AsyncResource.bind((error: AmqpError) =>
      this.#publisher.refuse(exchange, routingKey, error, listener),
    );
    const unsent = (why: string, cause?: unknown) => unfinished(standIn, why, cause);
    const aborted = () => unsent('the caller aborted it', signal?.reason);
    if (signal?.aborted) return refuse(aborted());
    if (this.closed) return refuse(unsent('the connection is closed'));
    if (!outbox.fits(standIn)) return refuse(bufferFull(standIn, outbox.held, outbox.line.link));

    const leftMs = () => Math.max(1, Math.floor(deadline - performance.now()));
    const late = () => unsent(`its deadline passed while ${waiter.approved ? 'an earlier' : 'its'} schema was at work`);
    const timer = setTimeout(() => this.#turnAway(waiter, late()), leftMs());
    const unlisten = signal && onAbort(signal, () => this.#turnAway(waiter, aborted()));
    const waiter: Waiter = {
      standIn,
      refuse,
      approved: approval === undefined,
      send: AsyncResource.bind(() =>
        this.#publisher.publish(exchange, routingKey, payload, { ...options, timeoutMs: leftMs() }, listener),
      ),
      disarm: () => {
        clearTimeout(timer);
        unlisten?.();
      },
    };
    outbox.reserve(standIn);
    this.#lines.set(exchange, (this.#lines.get(exchange) ?? new Set<Waiter>()).add(waiter));
    if (approval === undefined) return this.#advance(exchange);
    approval.then(
      () => {
        waiter.approved = true;
        this.#advance(exchange);
      },
      (error: AmqpError) => this.#turnAway(waiter, error),
    );
  }

  /** Sends the approved messages at the head of a line. */
  #advance(exchange: string): void {
    for (const waiter of this.#lines.get(exchange) ?? []) {
      if (!waiter.approved) return;
      this.#leave(waiter);
      this.#publisher.outbox.redeem(waiter.standIn, waiter.send);
    }
  }

  #turnAway(waiter: Waiter, error: AmqpError): void {
    if (!this.#leave(waiter)) return;
    this.#publisher.outbox.settle(waiter.standIn, undefined);
    this.#publisher.departures.notify();
    waiter.refuse(error);
    if (!this.closed) this.#advance(waiter.standIn.exchange);
  }

  #turnAllAway(): void {
    for (const waiter of [...this.#lines.values()].flatMap((line) => [...line])) {
      this.#turnAway(waiter, unfinished(waiter.standIn, 'the connection closed first', undefined));
    }
  }

  /** False if it had left before. */
  #leave(waiter: Waiter): boolean {
    const { exchange } = waiter.standIn;
    const line = this.#lines.get(exchange);
    if (!line?.delete(waiter)) return false;
    if (line.size === 0) this.#lines.delete(exchange);
    waiter.disarm();
    return true;
  }
}

/** A payload that a codec or a transformer has yet to see has no size so far. */
function standInFor({ exchange, routingKey, payload, options: { headers } }: Draft): PendingPublish {
  const body = Buffer.isBuffer(payload) ? payload : '';
  const standIn = new PendingPublish(exchange, routingKey, body, { headers }, true, true, UNHEARD);
  standIn.size = sizeOf(standIn);
  return standIn;
}
