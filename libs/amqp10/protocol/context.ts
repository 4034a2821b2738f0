import type { Limits } from '../../core/message.js';
import type { Flushable } from '../../wire/base-protocol.js';
import type { Transport } from '../../wire/transport.js';
import type { Composite } from '../codec/composite-table.js';

export interface Timeouts {
  /** For the broker's answer to an attach or a request. */
  readonly callMs: number;
  readonly closeMs: number;
}

/** What sessions and links need of their connection. */
export interface Context {
  readonly transport: Transport;
  readonly limits: Readonly<Limits>;
  readonly timeouts: Timeouts;
  /** The largest frame to send. */
  readonly maxFrameBytes: number;
  write(channel: number, body: Composite): void;
  /** Has `part` flushed before this turn's write leaves. */
  flushLater(part: Flushable): void;
}
