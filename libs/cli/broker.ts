import { amqp091 } from '../amqp091/driver/index.js';
import type { ConnectOptions } from '../core/connect-options.js';
import { connectionSettingsShape, resolveConnectOptions } from '../core/connection-settings.js';
import type { Driver } from '../core/driver.js';
import { messageOf } from '../core/errors.js';
import { parseUrl, splitUrls } from '../core/url.js';
import { Runtime, type RuntimeOptions } from '../runtime/index.js';
import { rabbitStream } from '../stream/index.js';
import { usageError } from './exit.js';

const NO_PLAN = { shared: { exchanges: [], queues: [], bindings: [] }, queues: [] };
const SILENT = { log: () => undefined, warn: () => undefined, error: () => undefined };
const REACHING = ['url', 'credentials', ...Object.keys(connectionSettingsShape)];

/** Where a command works. Holds secrets; `first.endpoint.label` is for printing. */
export interface Broker {
  readonly options: RuntimeOptions;
  readonly driver: Driver;
  readonly first: ConnectOptions;
}

/** `source` names where the URL came from. */
export function brokerAt(url: string, source: string): Broker {
  try {
    for (const entry of splitUrls(url)) parseUrl(entry, source);
    return brokerOf({ url });
  } catch (error) {
    throw usageError(messageOf(error));
  }
}

/** Takes only what it takes to connect. RabbitMQ serves AMQP 0-9-1 wherever it serves 1.0, and tells more over it. */
export function brokerOf(given: RuntimeOptions): Broker {
  const settings = Object.fromEntries(Object.entries(given).filter(([key]) => REACHING.includes(key)));
  const options = { ...settings, url: given.url, connectionName: 'nestjs-amqp-kit command line', reconnect: false };
  const isStream = /^\s*rabbitmq-stream/i.test([given.url].flat()[0]);
  const driver = isStream ? (given.driver ?? rabbitStream()) : amqp091();
  return { options, driver, first: resolveConnectOptions(options.url, options, driver.schemes)[0] };
}

/** Tries each of the broker's URLs once, and never reconnects: whoever runs a command is told at once. */
export async function connected<T>({ options, driver }: Broker, work: (runtime: Runtime) => Promise<T>): Promise<T> {
  const runtime = new Runtime(options, driver, SILENT);
  try {
    await runtime.start(NO_PLAN);
    return await work(runtime);
  } finally {
    await runtime.close();
  }
}
