import type { ConnectOptions } from '../../core/connect-options.js';
import type { ConnectionEvents } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { Message } from '../broker/message.js';
import type { Routed, VirtualHost } from '../broker/virtual-host.js';
import { Line } from './line.js';

/** Sees each message that an app itself publishes. `route` hands it to the broker. */
export type Tap = (message: Message, route: () => Routed) => Routed;

/** The connections to one broker, and the faults on them. */
export class Network {
  readonly lines = new Set<Line>();
  refusing = false;

  #alarm: string | undefined;

  constructor(
    readonly host: VirtualHost,
    readonly tap: Tap,
  ) {}

  get alarm(): string | undefined {
    return this.#alarm;
  }

  set alarm(reason: string | undefined) {
    this.#alarm = reason;
    for (const line of this.lines) line.followAlarm();
  }

  async dial(options: ConnectOptions, events: ConnectionEvents): Promise<Line> {
    await new Promise<void>((resolve) => this.host.agenda.add(resolve));
    if (options.signal?.aborted || this.refusing) {
      const why = this.refusing ? 'it refuses connections until acceptConnections()' : 'the attempt was aborted';
      throw new AmqpError('CONNECT_FAILED', `Can't connect to the in-memory broker: ${why}`);
    }
    const line = new Line(this, options, events);
    this.lines.add(line);
    this.host.clock.keepsAlive = true;
    return line;
  }

  forget(line: Line): void {
    this.lines.delete(line);
    this.host.clock.keepsAlive = this.lines.size > 0;
  }

  /** The runtime puts each connection's purpose in brackets behind the name that it was given. */
  cut(connectionName: string | undefined): void {
    for (const line of [...this.lines]) {
      const name = line.options.connectionName;
      if (connectionName !== undefined && name !== connectionName && !name.startsWith(`${connectionName} (`)) continue;
      line.end(new AmqpError('CONNECTION_LOST', 'The in-memory broker dropped the connection'));
    }
  }
}
