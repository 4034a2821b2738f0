import type { Resource } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';

/** A connection or a channel. It ends only once: on request, when its connection ends, or when the broker closes it. */
export abstract class ClosableResource implements Resource {
  open = true;
  readonly closed: Promise<AmqpError | undefined>;

  #error: AmqpError | undefined;
  #resolveClosed!: (error: AmqpError | undefined) => void;

  constructor() {
    this.closed = new Promise((resolve) => (this.#resolveClosed = resolve));
  }

  /** The error that calls fail with after the resource has ended. */
  get closedError(): AmqpError {
    return this.#error ?? new AmqpError('CLOSED', 'The connection or channel is closed');
  }

  abstract close(): Promise<void>;

  end(error?: AmqpError): void {
    if (!this.open) return;
    this.open = false;
    this.#error = error;
    this.cleanUp(error);
    this.#resolveClosed(error);
  }

  protected abstract cleanUp(error: AmqpError | undefined): void;
}
