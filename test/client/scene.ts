import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import {
  AmqpError,
  type Channel,
  type ChannelOptions,
  type ClientOptions,
  connect,
  type Connection,
  type Delivery,
  type QueueOptions,
} from 'nestjs-amqp-kit/client';
import { brokerUrl, uniqueName } from '../support/broker.js';
import { FaultProxy } from '../support/fault-proxy.js';
import { until } from '../support/wait.js';

const cleanups: (() => unknown)[] = [];

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

export function afterTest(cleanup: () => unknown): void {
  cleanups.push(cleanup);
}

export async function open(options?: ClientOptions, url: string | string[] = brokerUrl): Promise<Connection> {
  const connection = await connect(url, options);
  afterTest(() => connection.destroy());
  return connection;
}

export async function startProxy(): Promise<FaultProxy> {
  const proxy = await FaultProxy.start(brokerUrl);
  afterTest(() => proxy.close());
  return proxy;
}

/** Listens on loopback until the test ends. `sockets` are all that it accepted. */
export async function listen(server: Server = createServer()): Promise<{ port: number; sockets: Socket[] }> {
  const sockets: Socket[] = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => undefined)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => {
    for (const socket of sockets) socket.destroy();
    return new Promise((resolve) => server.close(resolve));
  });
  return { port: (server.address() as AddressInfo).port, sockets };
}

/** A port of ours that has just stopped listening. */
export async function closedPort(): Promise<number> {
  const server = createServer();
  const { port } = await listen(server);
  await new Promise((resolve) => server.close(resolve));
  return port;
}

interface Setup {
  url?: string;
  client?: ClientOptions;
  channel?: ChannelOptions;
  queue?: QueueOptions;
  /** Bodies to put in the queue. */
  holding?: string[];
}

/** A connection, a confirm channel unless asked otherwise, and a new queue. */
export async function scene(setup: Setup = {}): Promise<{ connection: Connection; channel: Channel; queue: string }> {
  const connection = await open(setup.client, setup.url);
  const channel = await connection.channel(setup.channel ?? { confirm: true });
  const { queue } = await channel.queueDeclare(uniqueName('client'), setup.queue);
  if (setup.holding !== undefined) {
    const filler = await connection.channel({ confirm: true });
    await Promise.all(setup.holding.map((body) => filler.publishConfirmed('', queue, body)));
    await filler.close();
  }
  return { connection, channel, queue };
}

export const numbered = (count: number) => Array.from({ length: count }, (_, index) => String(index));
export const texts = (deliveries: { body: Buffer }[]) => deliveries.map(({ body }) => body.toString());

/** Empties the queue. */
export async function takeAll(channel: Channel, queue: string): Promise<Delivery[]> {
  const taken: Delivery[] = [];
  for (let next; (next = await channel.get(queue, { noAck: true }));) taken.push(next);
  return taken;
}

export async function readyCount(channel: Channel, queue: string): Promise<number> {
  return (await channel.queueDeclare(queue, { passive: true })).messageCount;
}

export async function untilReady(channel: Channel, queue: string, count: number): Promise<void> {
  await until(async () => (await readyCount(channel, queue)) === count, `${count} ready messages`);
}

export async function untilLength(list: unknown[], length: number): Promise<void> {
  await until(() => list.length >= length, `${length} items`);
}

/** The `AmqpError` that a promise rejects with, or a function throws. */
export async function failure(attempt: Promise<unknown> | (() => unknown)): Promise<AmqpError> {
  try {
    await (typeof attempt === 'function' ? attempt() : attempt);
  } catch (error) {
    expect(error).toBeInstanceOf(AmqpError);
    return error as AmqpError;
  }
  throw new Error('It did not fail');
}

export const withCode = (code: string, text: string | RegExp = '') => ({
  code,
  message: typeof text === 'string' ? expect.stringContaining(text) : expect.stringMatching(text),
});
