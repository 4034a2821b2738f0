import { amqp091 } from '../../amqp091/driver/index.js';
import type { Driver } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import { refuse } from '../../core/schema.js';
import { Runtime, type Plan, type RuntimeOptions } from '../../runtime/index.js';
import { notifyDriver, transportDriver } from '../driver-override.js';
import { NestLogSink } from '../internals/logger.js';
import { withDialing } from './dialing.js';
import type { TransportSettings } from './options.js';

const MAX_REFUSALS = 100;

/** The driver is chosen at the first attempt to connect, by when a test may have put another in its place. */
export function createRuntime(
  options: RuntimeOptions,
  { dialing, noAssert }: TransportSettings,
  owner: string,
): Runtime {
  const configured = options.driver ?? amqp091();
  const { name, schemes, streamsOnly } = configured;
  let chosen: Promise<Driver> | undefined;
  const choose = async (): Promise<Driver> => {
    const driver = await transportDriver(configured);
    notifyDriver(runtime, driver);
    return driver;
  };
  const direct: Driver['connect'] = async (target, events) => (await (chosen ??= choose())).connect(target, events);
  const connect = withDialing(direct, dialing ?? {}, options, schemes);
  const refusals = new Set<string>();
  const warnOnce = ({ code, message }: AmqpError): void => {
    // A driver without topology never declares.
    if (code === 'UNSUPPORTED' || refusals.has(message) || refusals.size >= MAX_REFUSALS) return;
    refusals.add(message);
    runtime.env.log.warn(
      'noAssert',
      `${message}. With noAssert it is taken to exist; topology.mode: 'skip' doesn't try`,
    );
  };
  const driver = { name, schemes, streamsOnly, connect };
  const runtime: Runtime = new Runtime(options, driver, new NestLogSink(owner), noAssert && warnOnce);
  return runtime;
}

/** Throws `CONFIG_INVALID`. */
export function compile(runtime: Runtime, owner: string): Plan {
  const problems: string[] = [];
  const plan = runtime.consumers.compile(problems);
  refuse(`Invalid ${owner} options`, problems);
  return plan;
}
