import type { ConnectOptions } from '../../core/connect-options.js';
import type { ConnectionEvents, Driver, DriverConnection } from '../../core/driver.js';
import { unsupported } from '../../core/errors.js';
import { AMQP_SCHEMES } from '../../core/url.js';
import { dial } from '../../wire/dial.js';
import { isBefore } from '../../wire/rabbitmq.js';
import { refusal, within } from '../../wire/unencodable.js';
import type { Fields } from '../codec/composite-table.js';
import { fromHeaderValue } from '../codec/header-values.js';
import { textOf } from '../codec/types.js';
import { Connection } from '../protocol/connection.js';
import type { Broker } from './brokers.js';
import { GenericConnection } from './generic-connection.js';
import { Identity } from './identity.js';
import { type Amqp10Options, checkOptions } from './options.js';
import { RabbitMqConnection } from './rabbitmq-connection.js';
import { Claims } from './service-bus/claims.js';

/** The runtime waits for its own confirms before it closes, so a close has little left to wait for. */
const TIMEOUTS = { callMs: 15_000, closeMs: 5000 };

/** The AMQP 1.0 driver, for the module's `driver` option. Throws `CONFIG_INVALID`. */
export function amqp10(options: Amqp10Options = {}): Driver {
  const settings = checkOptions(options);
  const identity = new Identity(settings);
  return {
    name: 'AMQP 1.0',
    schemes: AMQP_SCHEMES,
    system: settings.dialect === 'rabbitmq' ? 'rabbitmq' : 'amqp',
    async connect(target, events) {
      const connection = await identity.connect(target, (containerId) => open(target, containerId, settings));
      // Putting a token is part of the attempt.
      const abort = () => connection.destroy();
      target.signal?.addEventListener('abort', abort);
      try {
        const isGeneric = (settings.dialect ?? (isRabbitMq(connection) ? 'rabbitmq' : 'generic')) === 'generic';
        if (!isGeneric) return inRabbitMqDialect(connection, settings, events);
        return await inGenericDialect(connection, identity.brokerOf(connection, target), settings, target);
      } catch (error) {
        await connection.close();
        throw error;
      } finally {
        target.signal?.removeEventListener('abort', abort);
      }
    },
  };
}

function open(target: ConnectOptions, containerId: string, settings: Amqp10Options): Promise<Connection> {
  const greeting = { containerId, hostname: hostnameOf(target, settings), properties: propertiesOf(target) };
  const login = settings.cbs ? { ...target, mechanism: 'ANONYMOUS' as const } : target;
  return dial(login, (transport) => new Connection(transport, login, greeting, TIMEOUTS));
}

/** It is sent before the broker says what it is, so a vhost goes RabbitMQ's way unless the dialect is given. */
function hostnameOf({ endpoint: { host, vhost } }: ConnectOptions, { dialect }: Amqp10Options): string {
  if (vhost === '/' && dialect !== 'rabbitmq') return host;
  return dialect === 'generic' ? vhost : `vhost:${vhost}`;
}

function propertiesOf({ connectionName, clientProperties, limits, endpoint }: ConnectOptions): Fields {
  const properties: Fields = {
    product: 'nestjs-amqp-kit',
    platform: `Node.js ${process.version}`,
    connection_name: connectionName,
  };
  for (const [name, value] of Object.entries(clientProperties)) {
    try {
      if (value !== undefined) properties[name] = fromHeaderValue(value, limits.maxNesting);
    } catch (error) {
      throw refusal('CONFIG_INVALID', `Cannot connect to ${endpoint.label}`, within(`clientProperties.${name}`, error));
    }
  }
  return properties;
}

function isRabbitMq({ remoteProperties }: Connection): boolean {
  return textOf(remoteProperties.product) === 'RabbitMQ';
}

async function inGenericDialect(
  connection: Connection,
  broker: Broker,
  options: Amqp10Options,
  target: ConnectOptions,
) {
  const generic = new GenericConnection(connection, broker, options);
  if (options.cbs === undefined) return generic;
  const claims = new Claims(connection, options.cbs.audiences ?? [`amqp://${target.endpoint.host}/`]);
  await claims.put(target.password);
  generic.refreshCredentials = (token) => claims.put(token);
  return generic;
}

function inRabbitMqDialect(connection: Connection, options: Amqp10Options, events: ConnectionEvents): DriverConnection {
  const version = textOf(connection.remoteProperties.version);
  if (isRabbitMq(connection) && isBefore(version, 4))
    throw unsupported('AMQP 1.0 needs RabbitMQ 4; leave out the driver option to use the default driver');
  if ((options.address ?? options.sources ?? options.cbs) !== undefined)
    throw unsupported('The broker is RabbitMQ, and address and sources belong to the generic dialect, as does cbs');
  return new RabbitMqConnection(connection, events, version);
}
