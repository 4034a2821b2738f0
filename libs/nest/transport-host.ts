import type { Runtime } from '../runtime/index.js';

/** The method by which a transport strategy lets the module's lifecycle take charge of it. */
export const JOIN = Symbol.for('nestjs-amqp-kit.join');

export interface Host {
  /** Consuming waits for the app's bootstrap, and the drain comes before other modules close. */
  enrol(name: string, runtime: Runtime): Promise<void>;
}

interface Guest {
  [JOIN](host: Host): void;
}

export function isGuest(strategy: object): strategy is Guest {
  return JOIN in strategy;
}
