/**
 * Azure Service Bus lends a message for a time, a minute by default, and then hands it to another consumer without a word.
 * A message that says so has its lock renewed for as long as it is unsettled.
 */
import { isDate } from 'node:util/types';
import type { Delivery, Receiver, ReceiverOptions, Verdict } from '../../../core/driver.js';
import { AmqpError, messageOf } from '../../../core/errors.js';
import type { Cancel } from '../../../wire/transport.js';
import type { MessageSource } from '../../codec/message.js';
import { scalar, type Value } from '../../codec/types.js';
import type { Connection } from '../../protocol/connection.js';
import type { Attachment } from '../../protocol/link.js';
import { ReceiverLink } from '../../protocol/receiver-link.js';
import { LinkDelivery, startReceiver } from '../receiving.js';
import { NodeClient } from './node-client.js';

const LOCKED_UNTIL = 'x-opt-locked-until';
const LOCK_LOST = 410;
/** For a lock that has run out by our clock as it arrives, which means that the clock is wrong. */
const DEFAULT_LOCK_MS = 60_000;
/** A lock is renewed after a third of its time, or after this long, which allows for a clock that is behind. */
const LONGEST_GAP_MS = 10_000;
/** A lock's token is the delivery tag read as a .NET GUID, whose first three fields are little-endian. */
const GUID_ORDER = [3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15];

interface Lock {
  readonly token: Uint8Array;
  readonly durationMs: number;
  /** By `performance.now()`. */
  expiresAt: number;
  /** Why the latest renewal failed. */
  trouble: string;
  cancelTimer: Cancel;
}

/** As `openReceiver`, for a broker that may lock its messages. */
export function openLockingReceiver(
  connection: Connection,
  attachment: Attachment,
  source: MessageSource,
  { prefetch, onDelivery }: ReceiverOptions,
): Promise<Receiver> {
  const link: ReceiverLink = new ReceiverLink(connection.session(), {
    attachment,
    readsTags: true,
    onMessage: (bytes, id) => onDelivery(new LockedDelivery(bytes, source, link, id, locks)),
  });
  const locks = new Locks(connection, link, `${attachment.source?.address}/$management`);
  return startReceiver(link, attachment, source, prefetch);
}

class LockedDelivery extends LinkDelivery {
  readonly #locks: Locks;

  constructor(bytes: Buffer, source: MessageSource, link: ReceiverLink, id: number, locks: Locks) {
    super(bytes, source, link, id);
    this.#locks = locks;
    locks.keep(this, link.tag);
  }

  override settle(verdict: Verdict): boolean {
    this.#locks.letGo(this);
    return super.settle(verdict);
  }
}

/** The locks of one receiver. If one can't be kept the receiver ends, so that its handlers are aborted and that is logged. */
class Locks {
  readonly #locks = new Map<Delivery, Lock>();
  #client: NodeClient | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly link: ReceiverLink,
    private readonly node: string,
  ) {
    void link.closed.then(() => {
      for (const lock of this.#locks.values()) lock.cancelTimer();
      this.#locks.clear();
      this.#client?.close();
    });
  }

  keep(delivery: Delivery, tag: Buffer | undefined): void {
    if (tag?.length !== GUID_ORDER.length) return;
    const lockedUntil = delivery.properties.headers?.[LOCKED_UNTIL];
    if (!isDate(lockedUntil)) return;
    const leftMs = lockedUntil.getTime() - Date.now();
    const durationMs = leftMs > 0 ? leftMs : DEFAULT_LOCK_MS;
    const token = Uint8Array.from(GUID_ORDER, (index) => tag[index]);
    const expiresAt = performance.now() + durationMs;
    const lock = { token, durationMs, expiresAt, trouble: 'no renewal was answered', cancelTimer: () => undefined };
    this.#locks.set(delivery, lock);
    this.#renewLater(delivery, lock);
  }

  /** The broker would ignore a settlement that comes too late, as after a handler that blocked the event loop. */
  letGo(delivery: Delivery): void {
    const lock = this.#locks.get(delivery);
    if (lock === undefined) return;
    this.#locks.delete(delivery);
    lock.cancelTimer();
    if (performance.now() > lock.expiresAt) this.#lose('it ran out before the message was settled');
  }

  #renewLater(delivery: Delivery, lock: Lock): void {
    const gapMs = Math.min(lock.durationMs / 3, LONGEST_GAP_MS);
    // Half a gap early, so that the handler has stopped by the time another consumer starts.
    const leftMs = () => lock.expiresAt - gapMs / 2 - performance.now();
    lock.cancelTimer = this.connection.transport.deadline(Math.max(1, Math.min(gapMs, leftMs())), () => {
      if (leftMs() <= 0) return this.#lose(lock.trouble);
      this.#renewLater(delivery, lock);
      this.#renew(delivery, lock).catch((error: unknown) => (lock.trouble = messageOf(error)));
    });
  }

  async #renew(delivery: Delivery, lock: Lock): Promise<void> {
    const askedAt = performance.now();
    if (!this.#client?.open) this.#client = new NodeClient(this.connection, this.node);
    const tokens: Value = { type: 'array', of: 'uuid', descriptors: [], value: [scalar('uuid', lock.token)] };
    const { code, description } = await this.#client.request(
      { operation: 'com.microsoft:renew-lock', 'associated-link-name': this.link.name },
      new Map([['lock-tokens', tokens]]),
    );
    if (code === 200) lock.expiresAt = askedAt + lock.durationMs;
    else lock.trouble = `${code} ${description}`;
    if (code === LOCK_LOST && this.#locks.has(delivery)) this.#lose(lock.trouble);
  }

  #lose(reason: string): void {
    const message = `A message's lock could not be kept (${reason}), so the broker will deliver it again`;
    this.link.giveUp(new AmqpError('TIMEOUT', message));
  }
}
