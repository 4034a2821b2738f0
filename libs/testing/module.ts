import { Module, type DynamicModule, type OnApplicationShutdown } from '@nestjs/common';
import type { Driver } from '../core/driver.js';
import { convert, object, optional, parse, record } from '../core/schema.js';
import { parseUrl, splitUrls } from '../core/url.js';
import { OPTIONS_OVERRIDE, overrideTransportDriver, type OptionsOverride } from '../nest/driver-override.js';
import { InMemoryBroker, STREAM_DRIVER } from './in-memory-broker.js';

/** Which in-memory broker each connection of the app gets. */
export interface AmqpTestingOptions {
  /** Default: a new one for each app, which `app.get(InMemoryBroker)` gives. */
  broker?: InMemoryBroker;
  /** Other brokers by connection name, for connections that lead to different brokers or vhosts. */
  connections?: Readonly<Record<string, InMemoryBroker>>;
}

const aBroker = convert('an InMemoryBroker', (value) =>
  typeof value === 'object' && value !== null && STREAM_DRIVER in value ? (value as InMemoryBroker) : undefined,
);
const testingOptions = object<AmqpTestingOptions>({
  broker: optional(aBroker),
  connections: optional(record(aBroker)),
});

class BrokerStandIn implements OptionsOverride, OnApplicationShutdown {
  readonly #release: () => void;

  constructor(
    private readonly broker: InMemoryBroker,
    private readonly connections: ReadonlyMap<string, InMemoryBroker>,
    /** Whether `broker` was made for this app, and so starts empty. */
    private readonly isNew: boolean,
  ) {
    this.#release = overrideTransportDriver(broker);
  }

  /** All that says how to reach a real broker goes. The user's name stays, since a message's `userId` must match it. */
  optionsFor(connection: string, given: unknown): unknown {
    if (typeof given !== 'object' || given === null) return given;
    const { url, tls: _tls, credentials: _credentials, driver, ...kept } = given as Record<string, unknown>;
    const broker = this.connections.get(connection) ?? this.broker;
    return {
      ...kept,
      ...(this.isNew && broker === this.broker && { topology: declaring(kept.topology) }),
      url: 'amqp://in-memory',
      username: kept.username ?? userIn(url),
      driver: (driver as Driver | undefined)?.streamsOnly ? broker[STREAM_DRIVER]() : broker,
    };
  }

  onApplicationShutdown(): void {
    this.#release();
  }
}

/** No operator has prepared a new broker, so there an app declares what it would otherwise expect to find. */
function declaring(topology: unknown): unknown {
  const mode = (topology as { mode?: unknown } | null | undefined)?.mode;
  return mode === 'check' || mode === 'skip' ? { ...(topology as object), mode: 'declare' } : topology;
}

function userIn(url: unknown): string | undefined {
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
    const given = options instanceof InMemoryBroker ? { broker: options } : options;
    const { broker, connections = {} } = parse(testingOptions, given, 'Invalid AmqpTestingModule options');
    return {
      module: AmqpTestingModule,
      global: true,
      providers: [
        { provide: InMemoryBroker, useFactory: () => broker ?? new InMemoryBroker() },
        {
          provide: OPTIONS_OVERRIDE,
          inject: [InMemoryBroker],
          useFactory: (main: InMemoryBroker) =>
            new BrokerStandIn(main, new Map(Object.entries(connections)), broker === undefined),
        },
      ],
      exports: [InMemoryBroker, OPTIONS_OVERRIDE],
    };
  }
}
