/** Lets `nestjs-amqp-kit/testing` replace the configured broker with its own. */
import timers from 'node:timers';
import type { Driver } from '../core/driver.js';
import type { Runtime } from '../runtime/index.js';

/** The token of the app's `OptionsOverride`, if it has one. */
export const OPTIONS_OVERRIDE = 'nestjs-amqp-kit:stand-in';

export interface OptionsOverride {
  /** What a connection gets instead of the `given` options. Neither has been checked. */
  optionsFor(connection: string, given: unknown): unknown;
}

/** The method by which a driver learns of each runtime that uses it. */
export const WATCH = Symbol.for('nestjs-amqp-kit.watch');

type Watching = Driver & { [WATCH]?(runtime: Runtime): void };

export function notifyDriver(runtime: Runtime, driver: Watching): void {
  driver[WATCH]?.(runtime);
}

// The CommonJS and ESM builds can both be loaded in one process, so the list goes by a shared key.
const TRANSPORT_DRIVERS = Symbol.for('nestjs-amqp-kit.transport-stand-ins');
const shared = globalThis as { [TRANSPORT_DRIVERS]?: { readonly driver: Driver }[] };

/**
 * Transports are made outside the container, often before it, so they can't inject an override. Until the returned
 * function is called, any transport in this process that connects gets `driver`.
 */
export function overrideTransportDriver(driver: Driver): () => void {
  const entry = { driver };
  shared[TRANSPORT_DRIVERS] = [...(shared[TRANSPORT_DRIVERS] ?? []), entry];
  return () => (shared[TRANSPORT_DRIVERS] = shared[TRANSPORT_DRIVERS]?.filter((other) => other !== entry));
}

// Taken before a test can put a fake in its place.
const { setImmediate } = timers;

/** The driver for a transport: the latest override, unless the configured one is a test's broker already. */
export async function transportDriver(configured: Watching): Promise<Driver> {
  if (WATCH in configured) return configured;
  const latest = () => shared[TRANSPORT_DRIVERS]?.at(-1)?.driver;
  // A provider's factory can connect before Nest has made the override, which it does within the same turn.
  if (latest() === undefined) await new Promise((resolve) => setImmediate(resolve));
  return latest() ?? configured;
}
