import type { AmqpError } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import type { Session } from '../protocol/session.js';
import { Channel } from './channel.js';
import { type Ceilings, Publishing } from './publishing.js';
import type { ChannelOptions, ConnectionStats } from './types.js';

/** A connection to a broker. It never reconnects: once `closed` has resolved, make a new one. */
export class Connection {
  /** Never rejects. `undefined` after a clean `close` or after `destroy`; else what ended it. */
  readonly closed: Promise<AmqpError | undefined>;
  /** What the broker says about itself, such as `product`, `version` and `capabilities`. */
  readonly serverProperties: FieldTable;
  /** As agreed with the broker. 0 is no limit. */
  readonly frameMax: number;
  /** As agreed with the broker. 0 is no limit. */
  readonly channelMax: number;
  /** As agreed with the broker. 0 is off. */
  readonly heartbeatSeconds: number;

  readonly #session: Session;
  readonly #ceilings: Ceilings;

  /** @internal */
  constructor(session: Session, ceilings: Ceilings) {
    this.closed = session.closed;
    this.serverProperties = session.serverProperties;
    this.frameMax = session.tuning.frameMax;
    this.channelMax = session.tuning.channelMax;
    this.heartbeatSeconds = session.tuning.heartbeat;
    this.#session = session;
    this.#ceilings = ceilings;
  }

  /** False from the moment it starts to close. */
  get open(): boolean {
    return this.#session.open;
  }

  /** The broker's reason, while it doesn't read from this connection. */
  get blockedBy(): string | undefined {
    return this.#session.blockedBy;
  }

  /** Opens a channel. `publishConfirmed` needs one with `confirm: true`. */
  async channel({ confirm, onReturn }: ChannelOptions = {}): Promise<Channel> {
    const channel = await this.#session.openChannel();
    if (confirm) await channel.selectConfirms();
    if (onReturn !== undefined) {
      channel.onReturn = ({ replyCode, replyText }, { exchange, routingKey, properties, body }) =>
        onReturn({ replyCode, replyText, exchange, routingKey, properties, body });
    }
    return new Channel(channel, new Publishing(channel, this.#session, this.#ceilings));
  }

  /** Hands the broker a new token. One that it refuses ends the connection. */
  updateSecret(secret: string, reason = 'refresh'): Promise<void> {
    return this.#session.updateSecret(secret, reason);
  }

  /** Counts since the connection opened. It asks nothing of the broker. */
  stats(): ConnectionStats {
    const { counters, channelCount, transport } = this.#session;
    const { bytesRead, bytesWritten, bufferedBytes } = transport;
    return { ...counters, channels: channelCount, bytesRead, bytesWritten, bufferedBytes };
  }

  /** Sends what is buffered, waits for confirms, and closes. Never rejects; `closed` tells whether it went well. */
  close(): Promise<void> {
    return this.#session.close();
  }

  /** Drops the socket now, with no goodbye. What is buffered may be lost. */
  destroy(): void {
    this.#session.destroy();
  }
}
