import type { Resource } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';

/** A resource that ends once: when asked to, with the connection that it is on, or because the broker says so. */
export abstract class Ending implements Resource {
  open = true;
  readonly closed: Promise<AmqpError | undefined>;

  #error: AmqpError | undefined;
  #resolve!: (error: AmqpError | undefined) => void;

  constructor() {
    this.closed = new Promise((resolve) => (this.#resolve = resolve));
  }

  /** What a call fails with once it has ended. */
  get failure(): AmqpError {
    return this.#error ?? new AmqpError('CLOSED', 'The connection or channel is closed');
  }

  abstract close(): Promise<void>;

  end(error?: AmqpError): void {
    if (!this.open) return;
    this.open = false;
    this.#error = error;
    this.letGo(error);
    this.#resolve(error);
  }

  protected abstract letGo(error: AmqpError | undefined): void;
}
