import type { Limits } from '../../core/message.js';
import type { Flushable } from '../../wire/base-protocol.js';
import type { Transport } from '../../wire/transport.js';

export interface Timeouts {
  /** How long the broker may take to answer a method. */
  readonly callMs: number;
  /** How long a close may take, the wait for confirms and answers included. */
  readonly closeMs: number;
}

/** Messages counted over all of a connection's channels. */
export interface Counters {
  published: number;
  confirmed: number;
  nacked: number;
  returned: number;
  /** By consumers and by `get`. */
  delivered: number;
  acked: number;
  /** By `nack` and by `reject`. */
  rejected: number;
}

/** What the parts of a channel know of their connection. */
export interface Context {
  readonly transport: Transport;
  readonly limits: Readonly<Limits>;
  readonly timeouts: Timeouts;
  readonly counters: Counters;
  /** `Infinity` where neither side set a limit. */
  readonly frameMax: number;
  /** The broker's reason, while it doesn't read from this connection. */
  readonly blockedBy: string | undefined;
  /** Calls `flush` once, just before this turn's write. */
  flushLater(part: Flushable): void;
}
