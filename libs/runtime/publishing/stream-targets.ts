import type { Sender } from '../../core/driver.js';
import { invalidMessage } from '../message/errors.js';

/** What the numbering needs of a pending publish. */
interface Numbered {
  publishingId: bigint | undefined;
  readonly state: string;
  readonly interruptions: number;
}

/** Past this, the oldest is forgotten. A producer that comes back then goes on from the broker's last id. */
const MAX_TARGETS = 10_000;

const higher = (one: bigint, other: bigint) => (one > other ? one : other);

/**
 * A producer's publishing ids on one stream. The broker confirms and drops any id at or below the highest that it has,
 * even one that it never saw, so a new message must never go out with such an id.
 */
export class PublishingIds {
  /** The highest id that the broker has or may still get, from any process. New ids go on from it. */
  #taken = 0n;
  /** The highest id from this process that the broker has, or will have unless the sender dies. */
  #sent = 0n;
  #confirmed = 0n;
  /** The message that took `#sent`. Its id may be used again only once its publish has failed. */
  #latest: Numbered | undefined;

  /** What an earlier sender failed to store may be published again under the same id. */
  onOpened({ highestStoredId = 0n }: Sender): void {
    this.#taken = higher(this.#taken, highestStoredId);
    if (this.#sent > highestStoredId) this.#sent = higher(this.#confirmed, highestStoredId);
  }

  /** Numbers the message, or checks the caller's number. A resend keeps its id. Throws `INVALID_MESSAGE`. */
  stamp(message: Numbered): void {
    const id = (message.publishingId ??= this.#taken + 1n);
    const repeatsTheLatest = id === this.#sent && id > this.#confirmed && this.#latest?.state === 'settled';
    if (id > this.#sent || repeatsTheLatest || message.interruptions > 0) return;
    throw invalidMessage(
      `publishingId is ${id}, but this producer has sent ${this.#sent} already, so the broker would drop the message. Ids must rise`,
    );
  }

  onSent(message: Numbered): void {
    const { publishingId = 0n } = message;
    if (publishingId >= this.#sent) this.#latest = message;
    this.#taken = higher(this.#taken, publishingId);
    this.#sent = higher(this.#sent, publishingId);
  }

  /** A confirm that comes after the deadline reaches no caller, who is still entitled to try that id again. */
  onConfirmed(message: Numbered): void {
    if (message.state === 'settled') return;
    this.#confirmed = higher(this.#confirmed, message.publishingId ?? 0n);
    if (message === this.#latest) this.#latest = undefined;
  }
}

/** A stream and the producer that writes to it, on a driver that has a sender for each such pair. */
export interface StreamTarget {
  /** Tells its send queue from all others. */
  readonly key: string;
  readonly stream: string;
  readonly producer: string | undefined;
  readonly ids: PublishingIds | undefined;
}

/** Outlives send queues and connections, as a producer's ids must. */
export class StreamTargets {
  readonly #targets = new Map<string, StreamTarget>();
  #latest: StreamTarget | undefined;

  of(stream: string, producer: string | undefined): StreamTarget {
    const latest = this.#latest;
    if (latest?.stream === stream && latest.producer === producer) return latest;
    const key = `\0${stream.length}:${stream}${producer ?? ''}`;
    let target = this.#targets.get(key);
    if (target === undefined) {
      if (this.#targets.size >= MAX_TARGETS) this.#targets.delete(this.#targets.keys().next().value as string);
      target = { key, stream, producer, ids: producer === undefined ? undefined : new PublishingIds() };
      this.#targets.set(key, target);
    }
    return (this.#latest = target);
  }
}
