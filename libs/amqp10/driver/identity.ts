import { randomUUID } from 'node:crypto';
import type { ConnectOptions } from '../../core/connect-options.js';
import type { Connection } from '../protocol/connection.js';
import { type Broker, brokerOf } from './brokers.js';
import type { Amqp10Options } from './options.js';

/**
 * How a broker knows the app. JMS brokers take a container id for a client id, and some refuse a second connection with
 * the same one. So each connection has its own, and only the consuming one keeps the user's `containerId`.
 */
export class Identity {
  readonly #id: string;
  readonly #isStable: boolean;
  readonly #hasNoLocal: boolean;

  constructor({ containerId, sources = {} }: Amqp10Options) {
    this.#id = containerId ?? `nestjs-amqp-kit-${randomUUID()}`;
    this.#isStable = containerId !== undefined;
    this.#hasNoLocal = Object.values(sources).some(({ noLocal }) => noLocal);
  }

  /**
   * The no-local filter goes by the container id, so for that the connections must have the same after all. An id is sent
   * before the broker says what it is, which can take a second attempt.
   */
  async connect(target: ConnectOptions, open: (containerId: string) => Promise<Connection>): Promise<Connection> {
    if (this.#isStable && (target.purpose ?? 'consuming') === 'consuming') return open(this.#id);
    const connection = await open(`${this.#id}.${randomUUID().slice(0, 8)}`);
    if (!this.#hasNoLocal || this.brokerOf(connection, target).kind === 'classic') return connection;
    await connection.close();
    return open(this.#id);
  }

  /** ActiveMQ Classic's no-local goes by the connection, so there the app's messages must say who sent them. */
  brokerOf(connection: Connection, { endpoint }: ConnectOptions): Broker {
    const broker = brokerOf(connection, endpoint.host);
    if (!this.#hasNoLocal || broker.kind !== 'classic') return broker;
    return { ...broker, conventions: { ...broker.conventions, origin: this.#id } };
  }
}
