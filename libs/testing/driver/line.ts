import type { ConnectOptions } from '../../core/connect-options.js';
import type { ConnectionEvents } from '../../core/driver.js';
import { asAmqpError, type AmqpError } from '../../core/errors.js';
import type { VirtualHost } from '../broker/virtual-host.js';
import { Ending } from './ending.js';
import type { Network } from './network.js';

/** What a socket would be: it carries steps to the broker and back, in order, and drops them when it ends. */
export class Line extends Ending {
  readonly host: VirtualHost;
  readonly channels = new Set<Channel>();
  /** The broker's reason for not reading. */
  blocked: string | undefined;
  /** What is sent from now on would come after the goodbye. */
  closing = false;

  /** What the broker hasn't read because of that. */
  readonly #unread: (() => void)[] = [];
  readonly #calls = new Set<(error: AmqpError) => void>();
  #publishes = false;

  constructor(
    readonly network: Network,
    readonly options: ConnectOptions,
    private readonly events: ConnectionEvents,
  ) {
    super();
    this.host = network.host;
  }

  toBroker(step: () => void): void {
    this.host.agenda.add(() => {
      if (this.blocked !== undefined) this.#unread.push(step);
      else if (this.open) step();
    });
  }

  toClient(step: () => void): void {
    this.host.agenda.add(() => this.open && step());
  }

  /** A round trip. What the broker sent before its answer arrives before it. */
  call<T>(work: () => T): Promise<T> {
    if (!this.open) return Promise.reject(this.failure);
    return new Promise<T>((resolve, reject) => {
      const answer = (settle: () => void) => this.toClient(() => this.#calls.delete(reject) && settle());
      this.#calls.add(reject);
      this.toBroker(() => {
        try {
          const result = work();
          answer(() => resolve(result));
        } catch (error) {
          answer(() => reject(asAmqpError(error, 'PROTOCOL_ERROR')));
        }
      });
    });
  }

  /** An alarm blocks only those that publish. */
  notePublishing(): void {
    this.#publishes = true;
    this.followAlarm();
  }

  followAlarm(): void {
    const { alarm } = this.network;
    if (!this.#publishes || !this.open || alarm === this.blocked) return;
    if (this.closing) return this.end();
    this.blocked = alarm;
    if (alarm === undefined) for (const step of this.#unread.splice(0)) if (this.open) step();
    this.events.onBlocked(alarm);
    for (const channel of this.channels) channel.onAlarmChanged();
  }

  /** A blocked broker wouldn't read the goodbye. */
  async close(): Promise<void> {
    this.closing = true;
    if (this.blocked === undefined) await this.call(() => undefined).catch(() => undefined);
    this.end();
  }

  protected letGo(error: AmqpError | undefined): void {
    this.#unread.length = 0;
    this.network.forget(this);
    for (const channel of this.channels) channel.end(error);
    for (const queue of this.host.queues.values()) if (queue.owner === this) this.host.remove(queue);
    for (const reject of this.#calls) reject(this.failure);
  }
}

/** A sender, receiver or browser. */
export abstract class Channel extends Ending {
  constructor(protected readonly line: Line) {
    super();
    line.channels.add(this);
  }

  /** Behind all that was sent before. */
  async close(): Promise<void> {
    if (this.open && this.line.blocked === undefined) await this.line.call(() => this.leave()).catch(() => undefined);
    this.end();
  }

  onAlarmChanged(): void {}

  protected letGo(): void {
    this.line.channels.delete(this);
    this.leave();
  }

  /** The broker's side of its end. Idempotent. */
  protected abstract leave(): void;
}
