import { AsyncResource } from 'node:async_hooks';
import { asAmqpError, type AmqpError } from '../../core/errors.js';
import type { PublishOptions } from '../../runtime/options/publish-options.js';
import { bufferFull, unfinished } from '../../runtime/publishing/failures.js';
import type { PublishListener, Publisher } from '../../runtime/publishing/publisher.js';
import type { Runtime } from '../../runtime/runtime.js';
import { onAbort } from '../../runtime/support/abort.js';
import { Drafts, type Draft } from './drafts.js';
import { Reservation } from './reservation.js';

/** A message whose schema is at work, or that came after such a one. */
interface Waiter {
  readonly draft: Draft;
  readonly listener: PublishListener;
  readonly reservation: Reservation;
  approved: boolean;
  readonly send: () => void;
  /** Stops its timer, and its listening to the caller's signal. */
  readonly disarm: () => void;
}

const gates = new WeakMap<Runtime, Gate>();

/**
 * The way to a connection's publisher. A message passes straight through, unless an asynchronous schema holds it or an
 * earlier one for its exchange back: then it waits its turn, within its deadline and the publish buffer's bounds.
 */
export class Gate {
  /** How many messages have gone on after a wait. */
  released = 0;

  readonly #publisher: Publisher;
  readonly #drafts: Drafts;
  readonly #bounds: { maxMessages: number; maxBytes: number };
  /** By exchange, in order. None is empty. */
  readonly #lines = new Map<string, Set<Waiter>>();

  static of(runtime: Runtime): Gate {
    const gate = gates.get(runtime) ?? new Gate(runtime);
    gates.set(runtime, gate);
    return gate;
  }

  private constructor(runtime: Runtime) {
    this.#publisher = runtime.publisher;
    this.#drafts = new Drafts(runtime);
    this.#bounds = runtime.stats().buffer;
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
    this.#admit(() => this.#drafts.of(contract, payload, options), to);
  }

  /** Apart from `publish`, whose every call would otherwise pay for this closure's scope. */
  #publishLater(
    exchange: string,
    key: string,
    payload: unknown,
    options: PublishOptions | undefined,
    to: PublishListener,
  ) {
    this.#admit(() => this.#drafts.plain(exchange, key, payload, options), to);
  }

  #admit(compose: () => Draft, listener: PublishListener): void {
    let draft: Draft;
    try {
      draft = compose();
    } catch (error) {
      return this.#fail(listener, asAmqpError(error, 'INVALID_MESSAGE'));
    }
    const { exchange, routingKey, payload, options, approval } = draft;
    if (approval === undefined && !this.#lines.has(exchange)) {
      return this.#publisher.publish(exchange, routingKey, payload, options, listener);
    }
    // The message may be turned away before anyone has looked at this.
    approval?.catch(() => undefined);
    const deadline = performance.now() + draft.timeoutMs;
    const reservation = new Reservation(this.#publisher.outbox, draft);
    const fits = () => reservation.fits(this.#bounds);
    const enter = () => this.#enter(draft, listener, reservation, deadline);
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

  #enter(draft: Draft, listener: PublishListener, reservation: Reservation, deadline: number): void {
    const { exchange, routingKey, payload, options, approval } = draft;
    const { signal } = options;
    const { held, line } = this.#publisher.outbox;
    const unsent = (why: string, cause?: unknown) => unfinished(reservation.standIn, why, cause);
    const aborted = () => unsent('the caller aborted it', signal?.reason);
    if (signal?.aborted) return this.#fail(listener, aborted());
    if (this.closed) return this.#fail(listener, unsent('the connection is closed'));
    if (!reservation.fits(this.#bounds)) return this.#fail(listener, bufferFull(reservation.standIn, held, line.link));

    const leftMs = () => Math.max(1, Math.floor(deadline - performance.now()));
    const late = () => unsent(`its deadline passed while ${waiter.approved ? 'an earlier' : 'its'} schema was at work`);
    const timer = setTimeout(() => this.#turnAway(waiter, late()), leftMs());
    const unlisten = signal && onAbort(signal, () => this.#turnAway(waiter, aborted()));
    const waiter: Waiter = {
      draft,
      listener,
      reservation,
      approved: approval === undefined,
      // Bound, so that a trace continues from the caller and not from the message ahead.
      send: AsyncResource.bind(() =>
        this.#publisher.publish(exchange, routingKey, payload, { ...options, timeoutMs: leftMs() }, listener),
      ),
      disarm: () => {
        clearTimeout(timer);
        unlisten?.();
      },
    };
    reservation.take();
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
      this.released++;
      waiter.reservation.release(waiter.send);
    }
  }

  #turnAway(waiter: Waiter, error: AmqpError): void {
    if (!this.#leave(waiter)) return;
    waiter.reservation.release();
    this.#publisher.departures.notify();
    this.#fail(waiter.listener, error);
    if (!this.closed) this.#advance(waiter.draft.exchange);
  }

  #turnAllAway(): void {
    for (const waiter of [...this.#lines.values()].flatMap((line) => [...line])) {
      this.#turnAway(waiter, unfinished(waiter.reservation.standIn, 'the connection closed first', undefined));
    }
  }

  /** False if it had left before. */
  #leave(waiter: Waiter): boolean {
    const { exchange } = waiter.draft;
    const line = this.#lines.get(exchange);
    if (!line?.delete(waiter)) return false;
    if (line.size === 0) this.#lines.delete(exchange);
    waiter.disarm();
    return true;
  }

  #fail(listener: PublishListener, error: AmqpError): void {
    const { failed } = this.#publisher.counts;
    failed[error.code] = (failed[error.code] ?? 0) + 1;
    listener.reject(error);
  }
}
