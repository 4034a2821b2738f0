import type { Resource } from '../../core/driver.js';
import { AmqpError, hasCode } from '../../core/errors.js';

interface Closable extends Resource {
  readonly closeRequested: boolean;
}

/** A channel or a session as the seam sees it: a requested close ends with `undefined`, however it went. */
export class ResourceOf<T extends Closable> implements Resource {
  readonly closed: Promise<AmqpError | undefined>;

  constructor(protected readonly inner: T) {
    this.closed = inner.closed.then((error) => (inner.closeRequested ? undefined : error));
  }

  async close(): Promise<void> {
    await this.inner.close();
    await this.closed;
  }
}

/** A call that came just after the end gives `CLOSED`. The runtime needs to know what the end was. */
export function throwRootCause(error: unknown): never {
  throw hasCode(error, 'CLOSED') && error.cause instanceof AmqpError ? error.cause : error;
}
