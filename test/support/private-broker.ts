/** Brokers of a test's own, to configure, kill and restart. `close()` them; if a test can't, its exit does. */
import * as brokers from '../../scripts/broker/index.mjs';

/** `amqp`, and whatever the features asked for. */
export type Ports = Readonly<Record<string, number>>;

/** Something to switch on in a broker. For a setting, `{ config: ['max_message_size = 65536'] }` is enough. */
export interface BrokerFeature {
  /** Lines of rabbitmq.conf. */
  readonly config?: readonly string[] | ((ports: Ports) => readonly string[]);
  readonly plugins?: readonly string[];
  /** Names of further ports to find for each node. */
  readonly ports?: readonly string[];
}

export interface BrokerNode {
  /** The Erlang node name. */
  readonly name: string;
  readonly url: string;
  readonly ports: Ports;
  readonly running: boolean;
  /** Starts it again on the same ports and data, and resolves as soon as it accepts connections. */
  start(): Promise<void>;
  /** A graceful shutdown. */
  stop(): Promise<void>;
  /** SIGKILL. A single node can come back without a quorum queue that was declared in its last moments. */
  kill(): Promise<void>;
  /** Runs `rabbitmqctl` and resolves with what it printed. */
  ctl(...args: string[]): Promise<string>;
  /** Likewise for another tool, such as `rabbitmq-queues`. */
  cli(tool: string, ...args: string[]): Promise<string>;
  log(): string;
}

export interface PrivateBroker extends BrokerNode {
  close(): Promise<void>;
}

export interface PrivateCluster {
  readonly nodes: readonly BrokerNode[];
  close(): Promise<void>;
}

export function startBroker(...features: BrokerFeature[]): Promise<PrivateBroker> {
  return brokers.startBroker(features);
}

/** Three nodes. */
export function startCluster(...features: BrokerFeature[]): Promise<PrivateCluster> {
  return brokers.startCluster(3, features);
}
