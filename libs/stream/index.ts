/** `nestjs-amqp-kit/stream`: the driver for RabbitMQ's stream protocol. */
import type { Driver } from '../core/driver.js';
import { StreamConnection } from './driver/connection.js';
import { openSession } from './driver/nodes.js';
import { type RabbitStreamOptions, settingsOf } from './driver/options.js';
import { OneAtATime } from './driver/topology.js';

export type { Compression, CompressionCodec } from './codec/compression.js';
export type { AddressResolver, RabbitStreamOptions } from './driver/options.js';
export type { NodeAddress } from './protocol/handshake.js';

/** For the `driver` option, with a `rabbitmq-stream://` or `rabbitmq-stream+tls://` URL. Throws `CONFIG_INVALID`. */
export function rabbitStream(options: RabbitStreamOptions = {}): Driver {
  const settings = settingsOf(options);
  const superStreams = new OneAtATime();
  return {
    name: 'RabbitMQ stream protocol',
    schemes: ['rabbitmq-stream', 'rabbitmq-stream+tls'],
    streamsOnly: true,
    connect: async (connectOptions) => new StreamConnection(await openSession(connectOptions), settings, superStreams),
  };
}
