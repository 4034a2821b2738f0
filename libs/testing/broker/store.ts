import type { Verdict } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { StreamOptions } from '../../core/stream.js';
import type { QueueSpec } from '../../core/topology.js';
import type { Message } from './message.js';
import type { QueueType } from './queue-arguments.js';

/** A message in one queue. */
export interface Entry {
  readonly message: Message;
  /** Its place in the order of arrival. In a stream, its offset. */
  readonly place: number;
  /** In a queue, when it expires, on the broker's clock. In a stream, the time of day at which it came. */
  readonly time: number;
  /** How often it was handed out and came back. */
  returns: number;
}

/** A queue's view of whoever takes its messages. */
export interface Consumer {
  readonly prefetch: number;
  readonly priority: number | undefined;
  readonly exclusive: boolean;
  readonly stream: StreamOptions | undefined;
  /** Handed out and not settled. The store keeps it up to date. */
  readonly held: Set<Entry>;
  deliver(entry: Entry): void;
  /** The broker ends it. */
  cancel(error: AmqpError): void;
}

/** A queue or a stream. */
export interface Store {
  readonly spec: QueueSpec;
  readonly type: QueueType;
  /** The connection that an exclusive queue belongs to. */
  readonly owner: object | undefined;
  readonly counts: { readonly ready: number; readonly unacked: number; readonly consumers: number };
  /** What is ready for delivery. */
  readonly entries: Entry[];
  /** False if it refuses the message. */
  enqueue(message: Message): boolean;
  attach(consumer: Consumer): void;
  /** It gets no more, and keeps what it holds. */
  stop(consumer: Consumer): void;
  /** What it holds goes back. */
  detach(consumer: Consumer): void;
  settle(consumer: Consumer, entry: Entry, verdict: Verdict): void;
  /** It is in use, so it doesn't expire yet. */
  touch(): void;
  purge(): number;
  /** It was deleted. */
  dispose(error: AmqpError): void;
}
