import type { ConnectOptions } from '../../core/connect-options.js';
import type { ConnectionEvents } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { Message } from '../broker/message.js';
import type { RoutingOutcome, VirtualHost } from '../broker/virtual-host.js';
import { VirtualSocket } from './virtual-socket.js';

/** Called for each message that an app's own code publishes. Calling `route` passes the message on to the broker. */
export type PublishInterceptor = (message: Message, route: () => RoutingOutcome) => RoutingOutcome;

/** The connections to one broker, and the faults that a test injects into them. */
export class Network {
  readonly sockets = new Set<VirtualSocket>();
  refusing = false;

  #alarm: string | undefined;

  constructor(
    readonly vhost: VirtualHost,
    readonly interceptPublish: PublishInterceptor,
  ) {}

  get alarm(): string | undefined {
    return this.#alarm;
  }

  set alarm(reason: string | undefined) {
    this.#alarm = reason;
    for (const socket of this.sockets) socket.syncWithAlarm();
  }

  async connect(options: ConnectOptions, events: ConnectionEvents): Promise<VirtualSocket> {
    await new Promise<void>((resolve) => this.vhost.scheduler.schedule(resolve));
    if (options.signal?.aborted || this.refusing) {
      const reason = this.refusing ? 'it refuses connections until acceptConnections()' : 'the attempt was aborted';
      throw new AmqpError('CONNECT_FAILED', `Can't connect to the in-memory broker: ${reason}`);
    }
    const socket = new VirtualSocket(this, options, events);
    this.sockets.add(socket);
    this.vhost.clock.keepsProcessAlive = true;
    return socket;
  }

  removeSocket(socket: VirtualSocket): void {
    this.sockets.delete(socket);
    this.vhost.clock.keepsProcessAlive = this.sockets.size > 0;
  }

  /**
   * Drops all connections, or those with this name. The runtime appends each connection's purpose in parentheses to the
   * configured name, so `name (purpose)` matches too.
   */
  disconnect(connectionName: string | undefined): void {
    for (const socket of [...this.sockets]) {
      const name = socket.options.connectionName;
      if (connectionName !== undefined && name !== connectionName && !name.startsWith(`${connectionName} (`)) continue;
      socket.end(new AmqpError('CONNECTION_LOST', 'The in-memory broker dropped the connection'));
    }
  }
}
