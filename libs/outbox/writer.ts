import { isDate } from 'node:util/types';
import { AmqpError, asAmqpError, invalidConfig, propertyOf } from '../core/errors.js';
import { isRecord } from '../core/schema.js';
import {
  DEFAULT_TIMEOUT_MS,
  invalidMessage,
  within,
  type Contract,
  type OutgoingMessage,
  type PublishOptions,
  type Runtime,
  type Send,
} from '../runtime/index.js';
import { MAX_PERIOD_MS } from './options.js';
import { writeEnvelope } from './tables/envelope.js';
import { isStorable, reasonOf, type Tables } from './tables/tables.js';

const NOT_FOR_OUTBOX = ['signal', 'timeoutMs', 'producer', 'publishingId'] as const;

/** A publish's options, with the outbox's own. */
export interface OutboxPublishOptions extends Omit<
  PublishOptions,
  'signal' | 'timeoutMs' | 'producer' | 'publishingId'
> {
  /** Messages with one key first arrive in the order of their commits. At most 255 bytes. */
  orderKey?: string | number | bigint;
  /** Send it no sooner than this, by the database's clock. */
  deliverAt?: Date;
  /** Send it no sooner than this long after the call. */
  delayMs?: number;
}

/** A transaction that the inbox has opened. */
export interface OwnTransaction {
  readonly id: string;
  /** Set once it has a message that is due. */
  wrote: boolean;
}

/** Writes messages in the caller's transaction. */
export class Writer {
  /** How many messages it has begun to store. */
  writes = 0;
  /** By handle. Their ids are known, which saves a round trip. */
  readonly own = new WeakMap<object, OwnTransaction>();
  /** The latest statement on each handle. Calls take turns, so that they are stored in order even if not awaited. */
  readonly #turns = new WeakMap<object, Promise<unknown>>();

  constructor(
    private readonly tables: Tables,
    private readonly runtime: () => Runtime,
    private readonly onWritten: (messageId: string) => void,
  ) {}

  async publish(transaction: unknown, to: string | Contract, routingKey: string, payload: unknown, given: unknown) {
    const handle = handleOf(transaction);
    const { own, rest } = splitOptions(given);
    const { publisher, env } = this.runtime();
    let messageId = '';

    const transmit: Send = (message, done) => {
      const body = Buffer.from(env.messages.encode(message)).toString('base64');
      messageId = message.properties.messageId as string;
      if (typeof messageId !== 'string' || !isStorable(messageId))
        throw invalidMessage('messageId must be text of at most 255 bytes, with no NUL');
      const entry = { ...own, messageId, envelope: envelopeOf(message), body };
      this.#store(handle, entry, message.hold?.released).then(
        () => done(undefined),
        (error: unknown) => done(asAmqpError(error, 'NOT_SENT')),
      );
    };
    await new Promise<void>((resolve, reject) =>
      publisher.divert(to, routingKey, payload, rest, transmit, (error) => (error ? reject(error) : resolve())),
    );
    return { messageId };
  }

  async cancel(transaction: unknown, messageId: string): Promise<boolean> {
    if (typeof messageId !== 'string' || !isStorable(messageId)) throw invalidMessage('cancel() needs a messageId');
    return this.#call(handleOf(transaction), 'cancel', { messageId });
  }

  /** Resolves once the calls that were made on `handle` are over, awaited or not. */
  async settled(handle: object): Promise<void> {
    await this.#turns.get(handle)?.catch(() => undefined);
  }

  async #store(handle: object, entry: { messageId: string }, checked: Promise<void> | undefined): Promise<void> {
    const late = () => new AmqpError('NOT_SENT', `A message was not stored: its schema didn't answer in time`);
    const valid = checked && (() => within(checked, DEFAULT_TIMEOUT_MS, undefined, late));
    this.writes++;
    if ((await this.#call(handle, 'write', entry, valid)) !== 'pending') return;
    const own = this.own.get(handle);
    if (own) own.wrote = true;
    else this.onWritten(entry.messageId);
  }

  /** The function acts only if it runs in the transaction that the statement before it saw, so never in autocommit. */
  #call<Result>(handle: object, name: string, argument: object, first?: () => Promise<void>): Promise<Result> {
    const run = async (): Promise<Result> => {
      if (first) await first();
      let result: Result | null;
      try {
        const transaction = this.own.get(handle)?.id ?? (await this.tables.idOf(handle));
        result = await this.tables.callIn<Result | null>(handle, name, { ...argument, transaction });
      } catch (error) {
        if (error instanceof AmqpError) throw error;
        const reason = reasonOf(error);
        // The library's own error may hold the parameter, and with it the message.
        const code = propertyOf(propertyOf(error, 'cause') ?? error, 'code');
        const cause = Object.assign(new Error(reason), { code });
        if (ENDED.test(reason) || error instanceof TypeError) throw noTransaction(cause);
        throw new AmqpError('NOT_SENT', `The outbox can't ${name} a message: ${reason}`, { cause });
      }
      if (result === null) throw noTransaction();
      return result;
    };
    const turn = this.#turns.get(handle)?.then(run, run) ?? run();
    this.#turns.set(handle, turn);
    return turn;
  }
}

/** How TypeORM, Knex, Prisma and Kysely refuse a handle whose transaction is over. */
const ENDED = /already (released|complete|closed|committed|rolled back)|Transaction not found/i;

function noTransaction(cause?: unknown): AmqpError {
  const problem = 'The outbox needs an open transaction of its database';
  const fix = "Pass the transaction's own handle to in(), not the pool, and await the call before the commit";
  return new AmqpError('CONFIG_INVALID', `${problem}. ${fix}`, { cause });
}

function handleOf(transaction: unknown): object {
  if (Object(transaction) === transaction) return transaction as object;
  throw invalidConfig('The outbox has no transaction. Call in(transaction), or call it where `ambient` gives one');
}

function envelopeOf({ exchange, routingKey, properties, options }: OutgoingMessage): string {
  const { mandatory = true, partitionKey } = options;
  return writeEnvelope({ exchange, routingKey, properties, mandatory, partitionKey });
}

function splitOptions(given: unknown = {}) {
  if (!isRecord(given)) throw invalidMessage('the options must be an object');
  const { orderKey: key = null, deliverAt = null, delayMs = null, ...rest } = given;
  const refused = NOT_FOR_OUTBOX.find((name) => rest[name] !== undefined);
  if (refused) throw invalidMessage(`${refused} is not an option of the outbox, whose relay sends the message later`);

  const isNumber = typeof key === 'bigint' || Number.isFinite(key);
  const orderKey = isNumber ? (key as number).toString() : key;
  if (orderKey !== null && (typeof orderKey !== 'string' || !isStorable(orderKey)))
    throw invalidMessage('orderKey must be a number, or text of at most 255 bytes with no NUL');
  if (deliverAt !== null && delayMs !== null) throw invalidMessage('give deliverAt or delayMs, not both');
  if (deliverAt !== null && (!isDate(deliverAt) || Number.isNaN(deliverAt.getTime())))
    throw invalidMessage('deliverAt must be a valid Date');
  if (delayMs !== null && !(typeof delayMs === 'number' && Math.abs(delayMs) <= MAX_PERIOD_MS))
    throw invalidMessage('delayMs must be a number of milliseconds, up to 100 years');
  const own = { orderKey, delayMs, deliverAt: deliverAt && Math.max(0, deliverAt.getTime()) };
  return { own, rest: rest as PublishOptions };
}
