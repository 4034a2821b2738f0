import { Module, type DynamicModule, type OnApplicationShutdown } from '@nestjs/common';
import type { Driver } from '../core/driver.js';
import { convert, object, optional, parse, record } from '../core/schema.js';
import { parseUrl, splitUrls } from '../core/url.js';
import { OPTIONS_OVERRIDE, overrideTransportDriver, type OptionsOverride } from '../nest/driver-override.js';
import { InMemoryBroker, STREAM_DRIVER } from './in-memory-broker.js';

/** Which in-memory broker each connection of the app gets. */
export interface AmqpTestingOptions {
  /** Default: a new broker for each app, available as `app.get(InMemoryBroker)`. */
  broker?: InMemoryBroker;
  /** Other brokers by connection name, for an app that connects to several brokers or vhosts. */
  connections?: Readonly<Record<string, InMemoryBroker>>;
}

const brokerSchema = convert('an InMemoryBroker', (value) =>
  typeof value === 'object' && value !== null && STREAM_DRIVER in value ? (value as InMemoryBroker) : undefined,
);
const testingOptionsSchema = object<AmqpTestingOptions>({
  broker: optional(brokerSchema),
  connections: optional(record(brokerSchema)),
});

class InMemoryOptionsOverride implements OptionsOverride, OnApplicationShutdown {
  readonly #restoreTransportDriver: () => void;

  constructor(
    private readonly broker: InMemoryBroker,
    private readonly connections: ReadonlyMap<string, InMemoryBroker>,
    /** Whether `broker` was created for this app, and so starts empty. */
    private readonly brokerIsNew: boolean,
  ) {
    this.#restoreTransportDriver = overrideTransportDriver(broker);
  }

  /** Removes every option for reaching a real broker. Keeps the username, since a message's `userId` must match it. */
  optionsFor(connection: string, configured: unknown): unknown {
    if (typeof configured !== 'object' || configured === null) return configured;
    const { url, tls: _tls, credentials: _credentials, driver, ...kept } = configured as Record<string, unknown>;
    const broker = this.connections.get(connection) ?? this.broker;
    return {
      ...kept,
      ...(this.brokerIsNew && broker === this.broker && { topology: withDeclareMode(kept.topology) }),
      url: 'amqp://in-memory',
      username: kept.username ?? usernameFromUrl(url),
      driver: (driver as Driver | undefined)?.streamsOnly ? broker[STREAM_DRIVER]() : broker,
    };
  }

  onApplicationShutdown(): void {
    this.#restoreTransportDriver();
  }
}

/**
 * A new broker has no topology, so an app that normally expects it to exist ('check' or 'skip') declares it instead.
 */
function withDeclareMode(topology: unknown): unknown {
  const mode = (topology as { mode?: unknown } | null | undefined)?.mode;
  return mode === 'check' || mode === 'skip' ? { ...(topology as object), mode: 'declare' } : topology;
}

function usernameFromUrl(url: unknown): string | undefined {
  try {
    return parseUrl(splitUrls(String(url))[0]).username;
  } catch {
    return undefined;
  }
}

/**
 * Puts every AMQP connection of an app on an `InMemoryBroker`, whatever its URL and driver. Import it beside the app's
 * root module: `imports: [AppModule, AmqpTestingModule.forRoot()]`.
 */
@Module({})
export class AmqpTestingModule {
  /** Takes the broker to use, or options. Throws `CONFIG_INVALID`. */
  static forRoot(options: InMemoryBroker | AmqpTestingOptions = {}): DynamicModule {
    const normalized = options instanceof InMemoryBroker ? { broker: options } : options;
    const { broker, connections = {} } = parse(testingOptionsSchema, normalized, 'Invalid AmqpTestingModule options');
    return {
      module: AmqpTestingModule,
      global: true,
      providers: [
        { provide: InMemoryBroker, useFactory: () => broker ?? new InMemoryBroker() },
        {
          provide: OPTIONS_OVERRIDE,
          inject: [InMemoryBroker],
          useFactory: (defaultBroker: InMemoryBroker) =>
            new InMemoryOptionsOverride(defaultBroker, new Map(Object.entries(connections)), broker === undefined),
        },
      ],
      exports: [InMemoryBroker, OPTIONS_OVERRIDE],
    };
  }
}
