import { amqp091 } from '../amqp091/driver/index.js';
import { amqp10 } from '../amqp10/index.js';
import type { ConnectOptions } from '../core/connect-options.js';
import { connectionSettingsShape, resolveConnectOptions } from '../core/connection-settings.js';
import type { Driver } from '../core/driver.js';
import { hasCode, messageOf } from '../core/errors.js';
import { parseUrl, splitUrls } from '../core/url.js';
import { Runtime, unlessAborted, type RuntimeOptions } from '../runtime/index.js';
import { rabbitStream } from '../stream/index.js';
import { usageError } from './exit.js';
import type { OptionValues } from './options.js';

export const EMPTY_PLAN = { shared: { exchanges: [], queues: [], bindings: [] }, queues: [] };
const SILENT_LOGGER = { log: () => undefined, warn: () => undefined, error: () => undefined };
const CONNECTION_OPTION_KEYS = ['url', 'credentials', ...Object.keys(connectionSettingsShape)];

/** The broker that a command connects to. It contains secrets, so print only `connectOptions.endpoint.label`. */
export interface BrokerTarget {
  readonly options: RuntimeOptions;
  readonly driver: Driver;
  /** Resolved for the first of its URLs. */
  readonly connectOptions: ConnectOptions;
}

/** For a command that loads no module. */
export function namedBroker(values: OptionValues): BrokerTarget {
  const url = values.url ?? process.env.AMQP_URL;
  if (!url) throw usageError('Name the broker with --url or AMQP_URL');
  return brokerFromUrl(url, values.url ? '--url' : 'AMQP_URL');
}

/** `source` is the option or variable that the URL came from, for error messages. */
export function brokerFromUrl(url: string, source: string): BrokerTarget {
  try {
    for (const entry of splitUrls(url)) parseUrl(entry, source);
    return brokerFromOptions({ url });
  } catch (error) {
    throw usageError(messageOf(error));
  }
}

/**
 * Keeps only the options needed to connect. An app that uses AMQP 1.0 is checked over AMQP 0-9-1: RabbitMQ serves 0-9-1
 * on every TCP port that serves 1.0, and gives more detail over it.
 */
export function brokerFromOptions(appOptions: RuntimeOptions): BrokerTarget {
  const settings = Object.fromEntries(
    Object.entries(appOptions).filter(([key]) => CONNECTION_OPTION_KEYS.includes(key)),
  );
  const options = {
    ...settings,
    url: appOptions.url,
    connectionName: 'nestjs-amqp-kit command line',
    reconnect: false,
  };
  const isStream = /^\s*rabbitmq-stream/i.test([appOptions.url].flat()[0]);
  const driver = isStream ? (appOptions.driver ?? rabbitStream()) : preferring091(appOptions.driver ?? amqp10());
  return { options, driver, connectOptions: resolveConnectOptions(options.url, options, driver.schemes)[0] };
}

/** A WebSocket listener may speak 1.0 alone, and says so by answering with that version's header. */
function preferring091(other: Driver): Driver {
  const driver = amqp091();
  return {
    ...driver,
    connect: (options, events) =>
      driver.connect(options, events).catch((error: unknown) => {
        if (options.endpoint.path === undefined || !hasCode(error, 'PROTOCOL_ERROR')) throw error;
        return other.connect(options, events);
      }),
  };
}

/**
 * Tries each of the broker's URLs once and never reconnects, so that the user sees a failure at once.
 * If `signal` aborts meanwhile, `work` runs without a connection, and must heed that signal too.
 */
export async function withConnection<T>(
  { options, driver }: BrokerTarget,
  work: (runtime: Runtime) => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  // The command can't know whether the app declares its dead queues on demand.
  const runtime = new Runtime({ ...options, sideQueues: { declare: 'onDemand' } }, driver, SILENT_LOGGER);
  try {
    await unlessAborted(runtime.start(EMPTY_PLAN), signal);
    return await work(runtime);
  } finally {
    await runtime.close();
  }
}
