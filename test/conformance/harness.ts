import type { ConnectionSettings, ConnectOptions } from '../../libs/core/connect-options.js';
import type { Driver, TopologyAdmin } from '../../libs/core/driver.js';
import type { OutboundProperties } from '../../libs/core/message.js';
import type { Exemptions } from './exemptions.js';

/** The optional members of the seam, then what only some protocols or brokers have. */
export type Feature =
  | 'topology'
  | 'openBrowser'
  | 'refreshCredentials'
  | 'replyTo'
  | 'authentication'
  | 'backpressure'
  | 'heartbeats'
  | 'exclusive';

/** What the suite needs to know about a driver. */
export interface Harness {
  readonly driver: Driver;
  /** Their tests are skipped. For optional members, the suite checks that this list is true. */
  readonly lacks: readonly Feature[];
  /** Messages on which this protocol's broker would close the sender or the connection, by description. */
  readonly fatalMessages: Readonly<Record<string, { routingKey?: string; properties?: OutboundProperties }>>;
  /** What the driver gives as the reason for every alarm, where the protocol carries none. */
  readonly alarmReason?: string;
  /** For a driver that opens a sender to queues without asking the broker: an exchange, for which it must ask. */
  readonly anyExchange?: string;
  readonly exemptions?: Exemptions;
  /** A fresh path to the broker, for one test. */
  openNetwork(): Promise<Network>;
  /** Sets up and inspects the broker, beside the network and unharmed by its faults. */
  openAdmin(): Promise<{ readonly topology: TopologyAdmin; close(): Promise<void> }>;
}

/** The path between a driver and its broker, and the ways to break it. */
export interface Network {
  options(settings?: ConnectionSettings): ConnectOptions;
  /** Connections made so far. */
  readonly attempts: number;
  /** Connections that the driver still holds. */
  readonly held: number;
  /** Ends the open connections at once. */
  cut(): void;
  /** Drops everything both ways, on new connections too. */
  silence(): void;
  /** Turns new connections away. */
  refuse(): void;
  /** Tells the open connections, while they are idle, that a resource alarm began or (`undefined`) ended. */
  alarm(reason: string | undefined): void;
  close(): Promise<void>;
}
