import type { ConnectOptions } from '../../core/connect-options.js';
import type { ConnectionEvents } from '../../core/driver.js';
import { asAmqpError, type AmqpError } from '../../core/errors.js';
import type { VirtualHost } from '../broker/virtual-host.js';
import { ClosableResource } from './closable-resource.js';
import type { Network } from './network.js';

/** Simulates a connection's socket: carries tasks to the broker and back in order, and drops them once it has ended. */
export class VirtualSocket extends ClosableResource {
  readonly vhost: VirtualHost;
  readonly channels = new Set<Channel>();
  /** Set while a resource alarm keeps the broker from reading this socket. */
  blockedReason: string | undefined;
  /** True once `close()` has been called. Anything sent after that would arrive behind the close request. */
  closing = false;

  /** Tasks that reached the broker while the socket was blocked. They run when the alarm clears. */
  readonly #blockedTasks: (() => void)[] = [];
  readonly #pendingRequests = new Set<(error: AmqpError) => void>();
  #isPublisher = false;

  constructor(
    readonly network: Network,
    readonly options: ConnectOptions,
    private readonly events: ConnectionEvents,
  ) {
    super();
    this.vhost = network.vhost;
  }

  sendToBroker(task: () => void): void {
    this.vhost.scheduler.schedule(() => {
      if (this.blockedReason !== undefined) this.#blockedTasks.push(task);
      else if (this.open) task();
    });
  }

  sendToClient(task: () => void): void {
    this.vhost.scheduler.schedule(() => this.open && task());
  }

  /**
   * Runs a function on the broker's side and resolves with its result. Whatever the broker sent before the response
   * arrives before it.
   */
  request<T>(runOnBroker: () => T): Promise<T> {
    if (!this.open) return Promise.reject(this.closedError);
    return new Promise<T>((resolve, reject) => {
      const respond = (settle: () => void) => this.sendToClient(() => this.#pendingRequests.delete(reject) && settle());
      this.#pendingRequests.add(reject);
      this.sendToBroker(() => {
        try {
          const result = runOnBroker();
          respond(() => resolve(result));
        } catch (error) {
          respond(() => reject(asAmqpError(error, 'PROTOCOL_ERROR')));
        }
      });
    });
  }

  /** A resource alarm blocks only connections that publish. */
  markAsPublisher(): void {
    this.#isPublisher = true;
    this.syncWithAlarm();
  }

  syncWithAlarm(): void {
    const { alarm } = this.network;
    if (!this.#isPublisher || !this.open || alarm === this.blockedReason) return;
    if (this.closing) return this.end();
    this.blockedReason = alarm;
    if (alarm === undefined) for (const task of this.#blockedTasks.splice(0)) if (this.open) task();
    this.events.onBlocked(alarm);
    for (const channel of this.channels) channel.onAlarmChanged();
  }

  /** Skips the close handshake while blocked, since the broker wouldn't read the request. */
  async close(): Promise<void> {
    this.closing = true;
    if (this.blockedReason === undefined) await this.request(() => undefined).catch(() => undefined);
    this.end();
  }

  protected cleanUp(error: AmqpError | undefined): void {
    this.#blockedTasks.length = 0;
    this.network.removeSocket(this);
    for (const channel of this.channels) channel.end(error);
    for (const queue of this.vhost.queues.values()) if (queue.owner === this) this.vhost.deleteQueue(queue);
    for (const reject of this.#pendingRequests) reject(this.closedError);
  }
}

/** A sender, receiver or browser. */
export abstract class Channel extends ClosableResource {
  constructor(protected readonly socket: VirtualSocket) {
    super();
    socket.channels.add(this);
  }

  /** The close request reaches the broker after everything that was sent before it. */
  async close(): Promise<void> {
    if (this.open && this.socket.blockedReason === undefined)
      await this.socket.request(() => this.closeOnBroker()).catch(() => undefined);
    this.end();
  }

  onAlarmChanged(): void {}

  protected cleanUp(): void {
    this.socket.channels.delete(this);
    this.closeOnBroker();
  }

  /** Does the broker's part of closing the channel. Idempotent. */
  protected abstract closeOnBroker(): void;
}
