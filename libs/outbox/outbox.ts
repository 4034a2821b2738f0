import { setTimeout as sleep } from 'node:timers/promises';
import { AmqpError, invalidConfig } from '../core/errors.js';
import { array, integer, object, optional, parse, text, timeoutMs } from '../core/schema.js';
import type { MessageContract, OptionsArgument, PayloadInputOf } from '../nest/contract.js';
import { within } from '../runtime/index.js';
import type { OutboxService } from './service.js';
import { isStorable, type OutboxFailedMessage, type OutboxStats } from './tables/tables.js';
import type { OutboxPublishOptions, Writer } from './writer.js';

const FLUSH_POLL_MS = 20;

/** The message is stored, and is sent if its transaction commits. */
export interface OutboxReceipt {
  /** The `messageId` option, or the one that was filled in. */
  readonly messageId: string;
}

/** Writes to the outbox in one transaction. Await each call before the commit. */
export class OutboxWriter {
  readonly #writer: Writer;
  readonly #transaction: () => unknown;

  /** @internal */
  constructor(writer: Writer, transaction: () => unknown) {
    this.#writer = writer;
    this.#transaction = transaction;
  }

  /** Checks, encodes and stores a message. Outside a transaction it fails with `CONFIG_INVALID`. */
  publish(
    exchange: string,
    routingKey: string,
    payload: unknown,
    options?: OutboxPublishOptions,
  ): Promise<OutboxReceipt>;
  /** The same by a contract, with `params` for its key. */
  publish<C extends MessageContract>(
    contract: C,
    payload: PayloadInputOf<C>,
    ...options: OptionsArgument<C, OutboxPublishOptions>
  ): Promise<OutboxReceipt>;
  async publish(to: string | MessageContract, second: unknown, third?: unknown, options?: unknown) {
    return typeof to === 'string'
      ? this.#writer.publish(this.#transaction(), to, second as string, third, options)
      : this.#writer.publish(this.#transaction(), to, '', second, third);
  }

  /** Stores a message that goes straight to a queue. */
  sendToQueue(queue: string, payload: unknown, options?: OutboxPublishOptions): Promise<OutboxReceipt> {
    return this.publish('', queue, payload, options);
  }

  /** Removes a message that is still scheduled, or that this transaction wrote. False if it is too late for that. */
  async cancel(messageId: string): Promise<boolean> {
    return this.#writer.cancel(this.#transaction(), messageId);
  }
}

/** Sends messages if and only if a transaction commits. Without `in`, it writes in the `ambient` transaction. */
export class AmqpOutbox<Transaction = unknown> extends OutboxWriter {
  readonly #service: OutboxService;

  /** @internal */
  constructor(service: OutboxService) {
    super(service.writer, () => service.options.ambient?.());
    this.#service = service;
  }

  /** `transaction` is what the database library hands to its transaction's callback. */
  in(transaction: Transaction): OutboxWriter {
    return new OutboxWriter(this.#service.writer, () => transaction);
  }

  /** Counts the rows, so it takes longer with a large backlog. */
  stats(): Promise<OutboxStats> {
    return this.#service.tables.stats();
  }

  /** The messages that the relay has given up on, oldest first. `limit` defaults to 100. */
  async failed(options: { limit?: number } = {}): Promise<OutboxFailedMessage[]> {
    const { limit = 100 } = parse(
      object<typeof options>({ limit: optional(integer(1)) }),
      options,
      'Invalid failed() options',
    );
    return this.#service.tables.failed(limit);
  }

  /** Gives failed messages a new round of attempts. Resolves with how many there were. */
  retry(messageIds: readonly string[]): Promise<number> {
    return this.#act('retry', messageIds);
  }

  /** Deletes failed messages, which frees their keys. Resolves with how many there were. */
  discard(messageIds: readonly string[]): Promise<number> {
    return this.#act('discard', messageIds);
  }

  /**
   * Resolves when all that is due now has been confirmed. Rejects with `NOT_SENT` if some of it has failed, and with
   * `TIMEOUT` after `timeoutMs`, which defaults to 30,000.
   */
  async flush(options: { timeoutMs?: number } = {}): Promise<void> {
    const schema = object<typeof options>({ timeoutMs: optional(timeoutMs) });
    const { timeoutMs: limitMs = 30_000 } = parse(schema, options, 'Invalid flush() options');
    const deadline = performance.now() + limitMs;
    const { tables, relay } = this.#service;
    const late = () => new AmqpError('TIMEOUT', `The outbox still has unsent messages after ${limitMs} ms`);
    relay?.wake();
    for (let since: string | undefined; performance.now() < deadline; await sleep(FLUSH_POLL_MS)) {
      const asked = tables.call<{ since: string; unsent: boolean; failed: boolean }>('unsent', { since });
      const state = await within(asked, Math.max(0, deadline - performance.now()), undefined, late);
      since = state.since;
      if (state.unsent) continue;
      if (state.failed) throw new AmqpError('NOT_SENT', 'The outbox has failed messages; retry or discard them');
      return;
    }
    throw late();
  }

  async #act(action: 'retry' | 'discard', given: unknown): Promise<number> {
    const problems: string[] = [];
    const messageIds = array(text)(given, 'the ids', problems);
    if (problems.length > 0) throw invalidConfig(`Can't ${action}: ${problems[0]}`);
    const service = this.#service;
    const count = await service.tables.call<number>(action, { messageIds: messageIds.filter(isStorable) });
    service.relay?.wake();
    service.upkeep?.refresh();
    return count;
  }
}
