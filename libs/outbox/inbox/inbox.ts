import { hasCode, invalidConfig } from '../../core/errors.js';
import type { AddedExtension, HandlerCall, HandlerPlan, IncomingMessage, Invoke } from '../../runtime/index.js';
import { reasonOf, type Tables } from '../tables/tables.js';
import type { OwnTransaction, Writer } from '../writer.js';
import { consumerOf, idOf } from './identity.js';
import { Participant } from './participant.js';
import type { Slots } from './slots.js';

/** What all handlers with `inbox` share. */
export interface InboxServices {
  readonly tables: Tables;
  readonly writer: Writer;
  readonly slots: Slots;
  /** A transaction that wrote to the outbox has committed. */
  onCommitted(): void;
}

interface Item {
  readonly message: IncomingMessage;
  readonly payload: unknown;
  readonly id: string;
}

/** Rolls back a call that didn't throw, but whose writes must not stay. */
class Undo extends Error {
  constructor(readonly filtered: boolean) {
    super('The transaction is rolled back');
  }
}

/** How long a message without `timeoutMs` waits for another transaction that has its id. That replica may be frozen. */
const DUPLICATE_WAIT_MS = 60_000;

/** Fails, and so aborts its transaction. */
const ABORT = `SELECT 'the handler has timed out'::integer`;

/** The `inbox` option: runs a handler in a transaction that records the ids of its messages. */
export function inbox(services: InboxServices): AddedExtension {
  return {
    serves: 'inbox',
    prepare: () => services.tables.prepare(),
    check: ({ options, openReply }) =>
      options.inbox && openReply ? 'an RPC handler has no inbox, since a duplicate would get no reply' : undefined,
    consume: (handler, next) => (handler.options.inbox ? new Inbox(handler, next, services).invoke : next),
  };
}

class Inbox {
  constructor(
    private readonly handler: HandlerPlan,
    private readonly next: Invoke,
    private readonly services: InboxServices,
  ) {}

  readonly invoke: Invoke = (call) => {
    // An `AmqpServer` has one handler for its events and its requests.
    if (call.messages[0].reply) return this.next(call);
    const { handler } = this;
    const items = call.messages.flatMap((message, index) => {
      const payload = handler.batch ? (call.payload as unknown[])[index] : call.payload;
      try {
        return { message, payload, id: idOf(handler, message) };
      } catch (error) {
        if (!handler.batch) throw error;
        message.fail(error);
        return [];
      }
    });
    return items.length > 0 ? this.#handle(call, consumerOf(handler, items[0].message.context), items) : undefined;
  };

  async #handle(call: HandlerCall, consumer: string, items: readonly Item[]): Promise<unknown> {
    try {
      return await this.services.slots.run(() => this.#transact(call, consumer, items));
    } catch (error) {
      if (!(error instanceof Undo)) throw error;
      const open = items.filter(({ message }) => !message.decided);
      if (!error.filtered) return open.length > 0 ? this.#handle(call, consumer, open) : undefined;
      // The filter has dealt with one message's error. The others of a batch must not lose their writes for it.
      if (items.length === 1) return items[0].message.context.ack();
      for (const item of open) await this.#handle(call, consumer, [item]);
      return undefined;
    }
  }

  async #transact(call: HandlerCall, consumer: string, items: readonly Item[]): Promise<unknown> {
    // While it waited for a slot, the broker may have taken it back.
    items[0].message.context.signal.throwIfAborted();
    const { tables, writer } = this.services;
    const { timeoutMs } = this.handler.options;
    const participants = new Map<Item, Participant>();
    let own: OwnTransaction | undefined;
    let result: unknown;
    try {
      await tables.database.transaction(async (transaction) => {
        const ids = items.map(({ id }) => id);
        const claim = await tables.callIn<{ transaction: string; fresh: string[] }>(transaction, 'claim', {
          consumer,
          ids,
          timeoutMs,
          waitMs: DUPLICATE_WAIT_MS,
        });
        const fresh = new Set(claim.fresh);
        for (const item of items)
          if (fresh.delete(item.id)) participants.set(item, new Participant(item.message, transaction));
        if (participants.size === 0) return;
        writer.own.set(transaction as object, (own = { id: claim.transaction, wrote: false }));
        result = await this.#run(call, consumer, participants, transaction);
        await writer.settled(transaction as object);
        await this.#checkStillOpen(transaction, own.id);
      });
    } catch (error) {
      for (const participant of participants.values()) participant.end('rolledBack');
      throw error;
    }
    for (const participant of participants.values()) participant.end('committed');
    for (const item of items) if (!participants.has(item)) item.message.context.ack();
    if (own?.wrote) this.services.onCommitted();
    return result;
  }

  async #run(outer: HandlerCall, consumer: string, participants: Map<Item, Participant>, transaction: unknown) {
    const { tables } = this.services;
    const messages = [...participants.values()].map(({ view }) => view);
    const payloads = [...participants.keys()].map(({ payload }) => payload);
    const call: HandlerCall = this.handler.batch
      ? { ...outer, messages, payload: payloads, context: messages.map(({ context }) => context) }
      : { ...outer, messages, payload: payloads[0], context: messages[0].context };
    let result: unknown;
    try {
      result = await this.next(call);
    } catch (error) {
      // The handler still runs. What it has queued on the connection must fail, not run after the rollback.
      if (hasCode(error, 'TIMEOUT')) await tables.database.queryIn(transaction, ABORT).catch(() => undefined);
      throw error;
    }
    if (call.messages.some(({ decided }) => decided)) throw new Undo(false);
    if (call.filtered) throw new Undo(true);
    // Items that a pipe refused never reached the handler.
    const ids = [...participants.keys()].filter(({ message }) => message.decided).map(({ id }) => id);
    if (ids.length > 0) await tables.callIn(transaction, 'unclaim', { consumer, ids });
    return result;
  }

  /** After an SQL error that the handler caught, `COMMIT` rolls back, and libraries report that as a success. */
  async #checkStillOpen(transaction: unknown, id: string): Promise<void> {
    const current = await this.services.tables.idOf(transaction).catch((cause: unknown) => {
      throw new Error(`The handler has returned, but its transaction can't commit: ${reasonOf(cause)}`, { cause });
    });
    if (current !== id) throw invalidConfig(`The handler has ended the inbox's transaction; leave that to the inbox`);
  }
}
