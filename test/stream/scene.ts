/** Streams on a broker, written and read through the driver alone. */
import { rabbitStream, type RabbitStreamOptions } from 'nestjs-amqp-kit/stream';
import type { ConnectionSettings } from '../../libs/core/connect-options.js';
import { resolveConnectOptions } from '../../libs/core/connection-settings.js';
import type { Delivery, Driver, DriverConnection, ReceiverOptions, SenderOptions } from '../../libs/core/driver.js';
import type { FieldTable } from '../../libs/core/field-value.js';
import type { OutboundMessage } from '../../libs/core/message.js';
import { queueSpec } from '../conformance/scene.js';
import { cleanedUp } from '../support/broker.js';
import { FaultProxy } from '../support/fault-proxy.js';
import { streamUrl } from '../support/streams.js';
import { until } from '../support/wait.js';

const cleanUps: (() => unknown)[] = [];

afterEach(() => Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp())));

export function afterTest(cleanUp: () => unknown): void {
  cleanUps.push(cleanUp);
}

export async function connectWith(driver: Driver, url: string, settings: ConnectionSettings = {}) {
  const [options] = resolveConnectOptions(url, settings, driver.schemes);
  const connection = await driver.connect(options, { onBlocked: () => undefined });
  afterTest(() => connection.destroy());
  return connection;
}

export function connect(url = streamUrl, options?: RabbitStreamOptions, settings?: ConnectionSettings) {
  return connectWith(rabbitStream(options), url, settings);
}

export async function proxyTo(url: string): Promise<FaultProxy> {
  const proxy = await FaultProxy.start(url);
  afterTest(() => proxy.close());
  return proxy;
}

export const streamSpec = (args: FieldTable = {}) => queueSpec({ arguments: { 'x-queue-type': 'stream', ...args } });

export function newStream(connection: DriverConnection, args?: FieldTable): Promise<string> {
  return connection.topology!.declareQueue(streamSpec(args));
}

export async function newSuperStream(connection: DriverConnection, count: number) {
  const stream = await newStream(connection, { 'x-partitions': count });
  return { stream, partitions: (await connection.partitionsOf!(stream)).map(cleanedUp) };
}

/** Sends them in one turn of the event loop, and waits for their confirms. */
export async function write(
  connection: DriverConnection,
  stream: string,
  messages: readonly (string | Partial<OutboundMessage>)[],
  options: Partial<SenderOptions> = {},
): Promise<void> {
  const sender = await connection.openSender({ exchange: '', stream, onWritable: () => undefined, ...options });
  await new Promise<void>((resolve, reject) => {
    let left = messages.length;
    const sink = { onOutcome: (_: string, cause?: Error) => (cause ? reject(cause) : --left === 0 && resolve()) };
    for (const message of messages) {
      const given = typeof message === 'string' ? { body: message } : message;
      sender.send(stream, { body: '', properties: {}, mandatory: true, ...given }, sink);
    }
  });
  await sender.close();
}

/** A receiver that collects and settles all that it gets, from the start unless told otherwise. */
export async function read(connection: DriverConnection, queue: string, options: Partial<ReceiverOptions> = {}) {
  const deliveries: Delivery[] = [];
  const onDelivery = (delivery: Delivery) => void (deliveries.push(delivery), delivery.settle('accept'));
  const receiver = await connection.openReceiver({
    queue,
    prefetch: 1000,
    stream: { from: 'first' },
    onDelivery,
    ...options,
  });
  const bodies = () => deliveries.map(({ body }) => body.toString());
  const upTo = async (last: string) => {
    await until(() => deliveries.at(-1)?.body.toString() === last, `the message '${last}'`);
    return bodies();
  };
  return { receiver, deliveries, bodies, upTo };
}

/** All that a stream holds. A marker, written last, shows where that ends. */
export async function contentsOf(connection: DriverConnection, stream: string): Promise<Delivery[]> {
  const marker = `end ${Math.random()}`;
  await write(connection, stream, [marker]);
  const { receiver, deliveries, upTo } = await read(connection, stream);
  await upTo(marker);
  await receiver.close();
  return deliveries.filter(({ body }) => !body.toString().startsWith('end '));
}

/** What `forRoot` needs. */
export function streamOptions(url = streamUrl) {
  return { url, driver: rabbitStream() };
}

/** The first place at which `values` isn't 0, 1, 2, …, `count` - 1. A failed `toEqual` on so many would take minutes. */
export function firstFlaw(values: readonly number[], count: number): string | undefined {
  const at = values.findIndex((value, index) => value !== index);
  if (at >= 0) return `${values[at]} stands at place ${at}`;
  return values.length === count ? undefined : `there are ${values.length}, not ${count}`;
}
