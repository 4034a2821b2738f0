import type { Runtime } from '../runtime/index.js';

/** The method through which `AmqpModule` offers to run a transport strategy's lifecycle. */
export const SET_HOST = Symbol.for('nestjs-amqp-kit.join');

export interface TransportHost {
  /** Adds the extensions that the app's modules bring. */
  extend(runtime: Runtime): void;
  /** Consuming waits for the app's bootstrap, and the drain comes before other modules close. */
  addTransport(name: string, runtime: Runtime): Promise<void>;
}

interface HostedStrategy {
  [SET_HOST](host: TransportHost): void;
}

export function acceptsHost(strategy: object): strategy is HostedStrategy {
  return SET_HOST in strategy;
}
