import { setImmediate as nextTurn } from 'node:timers/promises';
import { AmqpError, invalidConfig, messageOf, type AmqpErrorCode } from '../../core/errors.js';
import { integer, object, optional, parse } from '../../core/schema.js';
import { isContract, type Contract } from '../message/contract.js';
import { addressOf } from '../message/message-factory.js';
import type { PublishOptions } from '../options/publish-options.js';
import { Monitor } from '../support/monitor.js';
import type { PublishConfirm, Publisher } from './publisher.js';

/** An item of `publishAll`: the arguments of one `publish`. */
export interface PublishRequest {
  /** The empty string sends straight to the queue that `routingKey` names. */
  exchange: string;
  routingKey: string;
  payload: unknown;
  options?: PublishOptions;
}

/** For `publishAll`. */
export interface PublishAllOptions {
  /** How many messages may be unconfirmed at once. Default: 500. */
  window?: number;
}

/** An item of `publishAll` that was not confirmed. */
export interface PublishFailure {
  /** The message's place in the source, from 0. */
  readonly index: number;
  /** The source's item, which can be published again. One with a contract has gained its exchange and key pattern. */
  readonly message: PublishRequest;
  readonly error: AmqpError;
}

/** How one message of a `publishAll` ended: check `error`. */
export type PublishOutcome = PublishFailure | (PublishConfirm & { readonly index: number; readonly error?: undefined });

/** What an awaited `publishAll` gives when every message was confirmed. */
export interface PublishAllResult {
  readonly confirmed: number;
}

export type PublishSource = Iterable<PublishRequest> | AsyncIterable<PublishRequest>;

/** An item as the caller gave it, so it may be anything. */
type Item = (PublishRequest & { contract?: Contract }) | null | undefined;

const DEFAULT_WINDOW = 500;
const MAX_KEPT_FAILURES = 10_000;
const publishAllOptions = object<PublishAllOptions>({ window: optional(integer(1)) });

/** Some messages of a `publishAll` failed, or its source did. `code` is the first failure's. */
export class PublishAllError extends AmqpError implements PublishAllResult {
  constructor(
    code: AmqpErrorCode,
    message: string,
    cause: unknown,
    /** How many messages were confirmed all the same. */
    readonly confirmed: number,
    /** How many messages failed. */
    readonly failed: number,
    /** The first 10,000 of them. Subscribe to see every one. */
    readonly failures: readonly PublishFailure[],
  ) {
    super(code, message, { cause });
  }
}

/** Publishes all that a source gives, pulling only as the window and the publish buffer free. */
export class BulkPublish {
  #pulled = 0;
  #confirmed = 0;
  #failed = 0;
  readonly #failures: PublishFailure[] = [];
  readonly #progress = new Monitor();

  constructor(
    private readonly publisher: Publisher,
    private readonly onOutcome: (outcome: PublishOutcome) => void,
  ) {}

  /** Rejects with a `PublishAllError`, once every message that was pulled has settled. */
  async run(source: PublishSource, options: PublishAllOptions = {}): Promise<PublishAllResult> {
    let stop: unknown;
    let complete = false;
    try {
      const { window = DEFAULT_WINDOW } = parse(publishAllOptions, options, 'Invalid publishAll options');
      await this.#pull(source, window);
      complete = true;
    } catch (error) {
      stop = error;
    }
    await this.#progress.until(() => this.#open === 0);
    if (complete && this.#failed === 0) return { confirmed: this.#confirmed };

    const cause = complete ? this.#failures[0].error : stop;
    const summary = complete
      ? `${this.#failed} of ${this.#pulled} messages failed. The first`
      : `publishAll stopped after ${this.#pulled} messages, of which ${this.#failed} failed`;
    const code = cause instanceof AmqpError ? cause.code : 'NOT_SENT';
    const message = `${summary}: ${messageOf(cause)}`;
    throw new PublishAllError(code, message, cause, this.#confirmed, this.#failed, this.#failures);
  }

  get #open(): number {
    return this.#pulled - this.#confirmed - this.#failed;
  }

  async #pull(source: PublishSource, window: number): Promise<void> {
    if (typeof source !== 'object' || source === null) {
      throw invalidConfig('the source must be an iterable or an async iterable');
    }
    if (Symbol.asyncIterator in source) {
      for await (const request of source) await this.#send(request, window);
      return;
    }
    for (const request of source) {
      const wait = this.#send(request, window);
      if (wait) await wait;
    }
  }

  /** Returns what to wait for before pulling again, if anything. */
  #send(request: PublishRequest, window: number): Promise<unknown> | undefined {
    const index = this.#pulled++;
    let sending = true;
    let wait: Promise<unknown> | undefined;
    const { contract, exchange, routingKey, payload, options } = (request as Item) ?? {};
    this.publisher.publish(contract ?? (exchange as string), routingKey as string, payload, options, {
      resolve: (confirm) => {
        this.#confirmed++;
        this.#report({ index, ...confirm });
      },
      reject: (error) => {
        const message = isContract(contract) ? { ...request, ...addressOf(contract, '') } : request;
        const failure = { index, message, error };
        if (sending) wait = this.#failNextTurn(failure);
        else this.#fail(failure);
      },
      onWaiting: (room) => void (wait = room.then(() => this.#windowFrees(window))),
    });
    sending = false;
    return wait ?? this.#windowFrees(window);
  }

  #windowFrees(window: number): Promise<unknown> | undefined {
    return this.#open < window ? undefined : this.#progress.until(() => this.#open < window);
  }

  /**
   * For a message that is refused at once. Waiting a turn lets the caller subscribe first, and keeps an endless source of
   * such messages, which never fill the window, from blocking the event loop.
   */
  async #failNextTurn(failure: PublishFailure): Promise<void> {
    await nextTurn();
    this.#fail(failure);
    if (this.publisher.buffer.supervisor.publishing.ended) throw new AmqpError('NOT_SENT', 'the connection is closed');
  }

  #fail(failure: PublishFailure): void {
    if (this.#failed++ < MAX_KEPT_FAILURES) this.#failures.push(failure);
    this.#report(failure);
  }

  #report(outcome: PublishOutcome): void {
    this.onOutcome(outcome);
    this.#progress.notify();
  }
}
