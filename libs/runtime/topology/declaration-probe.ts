import type { DriverConnection } from '../../core/driver.js';
import { AmqpError, wrapError } from '../../core/errors.js';
import type { ManagedConnection } from '../connection/managed-connection.js';

const REFUSAL_HOLD_MS = 60_000;

interface Result {
  readonly probe: Promise<boolean>;
  until: number;
}

/**
 * A broker refuses some declarations by closing the whole connection: RabbitMQ 4.3 a transient queue that isn't
 * exclusive, others an unknown exchange type. The first of each kind is tried on a spare connection, so that one such
 * queue never takes the other consumers down with it.
 */
export class DeclarationProbe {
  /** By connection, since the next one may reach another node, or a broker that has been upgraded. */
  readonly #results = new WeakMap<DriverConnection, Map<string, Result>>();

  constructor(private readonly managed: ManagedConnection) {}

  /** Rejects if declaring this `kind` of thing ends a connection. */
  async check(
    connection: DriverConnection,
    kind: string,
    declare: (spare: DriverConnection) => Promise<unknown>,
  ): Promise<void> {
    const results = this.#results.get(connection) ?? new Map<string, Result>();
    this.#results.set(connection, results);
    // Another declaration's probe may end without a verdict on the kind. This one is then tried itself.
    for (let known = results.get(kind); known && performance.now() < known.until; known = results.get(kind)) {
      if (await known.probe) return;
    }
    const result = { probe: this.#try(declare), until: Infinity };
    result.probe.then(
      (passed) => (result.until = passed ? Infinity : 0),
      (error: AmqpError) => (result.until = error.retryable ? 0 : performance.now() + REFUSAL_HOLD_MS),
    );
    results.set(kind, result);
    await result.probe;
  }

  /** False if it was refused for another reason, which says nothing about its kind. */
  async #try(declare: (spare: DriverConnection) => Promise<unknown>): Promise<boolean> {
    const spare = await this.managed.dialSpare();
    try {
      await declare(spare);
      return true;
    } catch (error) {
      // Anything that left the connection open will be met, and explained, on the real one.
      if (spare.open) return false;
      if (!(error instanceof AmqpError) || (error.replyCode ?? 0) < 500) throw error;
      throw wrapError('PRECONDITION_FAILED', error.message, error);
    } finally {
      await spare.close();
    }
  }
}
