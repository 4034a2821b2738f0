import { randomUUID } from 'node:crypto';
import type { ConnectOptions } from '../../core/connect-options.js';
import type { ConnectionEvents, Driver, DriverConnection } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import { AMQP_SCHEMES } from '../../core/url.js';
import { dial } from '../../wire/dial.js';
import { isBefore } from '../../wire/rabbitmq.js';
import { refusal, within } from '../../wire/unencodable.js';
import type { Fields } from '../codec/composite-table.js';
import { fromHeaderValue } from '../codec/header-values.js';
import { textOf } from '../codec/types.js';
import { Connection } from '../protocol/connection.js';
import { GenericConnection } from './generic-connection.js';
import { type Amqp10Options, checkOptions } from './options.js';
import { RabbitMqConnection } from './rabbitmq-connection.js';

/** The runtime waits for its own confirms before it closes, so a close has little left to wait for. */
const TIMEOUTS = { callMs: 15_000, closeMs: 5000 };

/** The AMQP 1.0 driver, for the module's `driver` option. Throws `CONFIG_INVALID`. */
export function amqp10(options: Amqp10Options = {}): Driver {
  const settings = checkOptions(options);
  const containerId = settings.containerId ?? `nestjs-amqp-kit-${randomUUID()}`;
  return {
    name: 'AMQP 1.0',
    schemes: AMQP_SCHEMES,
    async connect(target, events) {
      const greeting = { containerId, hostname: hostnameOf(target, settings), properties: propertiesOf(target) };
      const connection = await dial(target, (transport) => new Connection(transport, target, greeting, TIMEOUTS));
      try {
        return inDialect(connection, settings, events);
      } catch (error) {
        await connection.close();
        throw error;
      }
    },
  };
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

function inDialect(connection: Connection, options: Amqp10Options, events: ConnectionEvents): DriverConnection {
  const { product, version } = connection.remoteProperties;
  const isRabbitMq = textOf(product) === 'RabbitMQ';
  if ((options.dialect ?? (isRabbitMq ? 'rabbitmq' : 'generic')) === 'generic')
    return new GenericConnection(connection, options);

  if (isRabbitMq && isBefore(textOf(version), 4)) {
    throw new AmqpError(
      'UNSUPPORTED',
      'AMQP 1.0 needs RabbitMQ 4; leave out the driver option to use the default driver',
    );
  }
  if (options.address !== undefined || options.sources !== undefined) {
    throw new AmqpError('UNSUPPORTED', 'The broker is RabbitMQ, and address and sources belong to the generic dialect');
  }
  return new RabbitMqConnection(connection, events, !isBefore(textOf(version), 4, 2));
}
