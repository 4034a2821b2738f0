import type { AmqpError } from '../core/errors.js';
import type { Transport } from './transport.js';

/** Holds writes back until the end of the turn, where several become one frame. */
export interface Flushable {
  flush(): void;
}

/** What a connection has in every protocol: one opening, one end, and writes that wait for the end of the turn. */
export abstract class BaseProtocol {
  /** Settles when the handshake is over. */
  readonly opened: Promise<void>;
  /** Never rejects. `undefined` after a requested close. */
  readonly closed: Promise<AmqpError | undefined>;

  /** Only the first call of each counts. */
  protected settleOpened!: (error?: AmqpError) => void;
  protected resolveClosed!: (error: AmqpError | undefined) => void;

  readonly #unflushed: Flushable[] = [];

  constructor(readonly transport: Transport) {
    this.opened = new Promise(
      (resolve, reject) => (this.settleOpened = (error) => (error ? reject(error) : resolve())),
    );
    this.closed = new Promise((resolve) => (this.resolveClosed = resolve));
  }

  /** Calls `flush` once, just before this turn's write. */
  flushLater(part: Flushable): void {
    this.#unflushed.push(part);
    this.transport.requestFlush();
  }

  onFlush(): void {
    for (let part = this.#unflushed.pop(); part !== undefined; part = this.#unflushed.pop()) part.flush();
  }
}
