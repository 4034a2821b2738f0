import type { Verdict } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { StreamOptions } from '../../core/stream.js';
import type { QueueSpec } from '../../core/topology.js';
import type { Message } from './message.js';
import type { QueueType } from './queue-arguments.js';

/** A message in one queue. */
export interface QueueEntry {
  readonly message: Message;
  /** Its number in the order of arrival. In a stream, this is its offset. */
  readonly sequence: number;
  /** In a queue: when the message expires, on the broker's clock. In a stream: the wall-clock time of its arrival. */
  readonly time: number;
  /** How many times it was delivered and then requeued. */
  requeueCount: number;
}

/** A consumer or a browser, as its queue sees it. */
export interface Consumer {
  readonly prefetch: number;
  readonly priority: number | undefined;
  readonly exclusive: boolean;
  readonly streamOptions: StreamOptions | undefined;
  /** Delivered and not yet settled. The store keeps this up to date. */
  readonly unacked: Set<QueueEntry>;
  deliver(entry: QueueEntry): void;
  /** Called when the broker cancels the consumer. */
  cancel(error: AmqpError): void;
}

/** A queue or a stream. */
export interface MessageStore {
  readonly spec: QueueSpec;
  readonly type: QueueType;
  /** The connection that an exclusive queue belongs to. */
  readonly owner: object | undefined;
  readonly counts: { readonly ready: number; readonly unacked: number; readonly consumers: number };
  /** The messages that are ready for delivery. */
  readonly entries: QueueEntry[];
  /** Returns false if the message is refused. */
  enqueue(message: Message): boolean;
  addConsumer(consumer: Consumer): void;
  /** The consumer gets no more messages, but keeps its unacked ones. */
  stopDelivering(consumer: Consumer): void;
  /** Stops delivering to the consumer, and requeues its unacked messages. */
  removeConsumer(consumer: Consumer): void;
  settle(consumer: Consumer, entry: QueueEntry, verdict: Verdict): void;
  /** Marks the queue as in use, which restarts its `x-expires` countdown. */
  resetExpiry(): void;
  purge(): number;
  /** Called once the queue has been deleted. Cancels its consumers with `error`. */
  dispose(error: AmqpError): void;
}
