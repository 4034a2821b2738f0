/** What is particular to the 0-9-1 driver. The conformance suite holds it to the rules of the seam. */
import { Amqp091Connection } from '../../libs/amqp091/driver/connection.js';
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import type { ConnectionSettings } from '../../libs/core/connect-options.js';
import { resolveConnectOptions } from '../../libs/core/connection-settings.js';
import type { Delivery, DriverConnection } from '../../libs/core/driver.js';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { until } from '../support/wait.js';
import { method } from './frames.js';
import { afterTest, failure, numbered, scene, takeAll, texts, untilReady } from './scene.js';
import { Script } from './scripted.js';

async function connectDriver(settings: ConnectionSettings = {}): Promise<Required<DriverConnection>> {
  const driver = amqp091();
  const connection = await driver.connect(resolveConnectOptions(brokerUrl, settings, driver.schemes)[0], {
    onBlocked() {},
  });
  afterTest(() => connection.destroy());
  return connection as Required<DriverConnection>;
}

describeBroker('the 0-9-1 driver', () => {
  it.each([
    ['direct', {}],
    ['headers', { durable: false }],
    ['topic', {}],
    ['topic', { durable: false, internal: true }],
    ['x-local-random', {}],
  ])("learns an exchange's type %s with %j", async (type, options) => {
    const { connection, channel } = await scene();
    // Before RabbitMQ 4, every type with a hyphen needs a plugin.
    if (type.includes('-') && parseInt(String(connection.serverProperties.version)) < 4) type = 'fanout';
    const name = uniqueName('typed');
    await channel.exchangeDeclare(name, type, options);
    expect(await (await connectDriver()).topology.findExchange(name)).toEqual({ type });
  });

  it('knows the types of the built-in exchanges', async () => {
    const { topology } = await connectDriver();
    const found = await Promise.all(['', 'amq.match', 'amq.none'].map((name) => topology.findExchange(name)));
    expect(found).toEqual([{ type: 'direct' }, { type: 'headers' }, undefined]);
  });

  it.each([1, 2047])('gets through a thousand overlapping calls with a channelMax of %d', async (channelMax) => {
    const { queue } = await scene();
    const { topology } = await connectDriver({ channelMax });
    const names = numbered(1000).map((_, index) => (index % 50 === 0 ? 'test.nowhere' : queue));
    const found = await Promise.all(names.map((name) => topology.findQueue(name)));
    expect(found.map(Boolean)).toEqual(names.map((name) => name === queue));
  });

  it('never takes the empty name for the queue declared last', async () => {
    const { channel, queue } = await scene({ holding: ['a'] });
    const { topology } = await connectDriver();
    await topology.declareQueue({ name: queue, durable: true, exclusive: false, autoDelete: false, arguments: {} });
    expect(await topology.findQueue('')).toBeUndefined();
    expect(await failure(topology.purgeQueue(''))).toMatchObject({ code: 'NOT_FOUND' });
    expect(await failure(topology.deleteQueue(''))).toMatchObject({ code: 'NOT_FOUND' });
    await untilReady(channel, queue, 1);
  });

  it("keeps a quorum queue's order through long and short listings", async () => {
    const args = { 'x-queue-type': 'quorum', 'x-delivery-limit': 2 ** 31 - 1 };
    const { channel, queue } = await scene({ holding: numbered(130), queue: { arguments: args } });
    const connection = await connectDriver();
    for (const limit of [110, 3, 40]) {
      const browser = await connection.openBrowser(queue);
      const listed = await Promise.all(numbered(limit).map(() => browser.next()));
      await browser.close();
      expect(texts(listed as Delivery[])).toEqual(numbered(limit));
    }
    expect(texts(await takeAll(channel, queue))).toEqual(numbered(130));
  });

  it('ends a receiver, and leaves the message, when its body is over the limit', async () => {
    const { channel, queue } = await scene({ holding: ['too long'] });
    const connection = await connectDriver({ limits: { maxInboundBodyBytes: 3 } });
    const onDelivery = jest.fn();
    const receiver = await connection.openReceiver({ queue, prefetch: 1, onDelivery });
    expect(await receiver.closed).toMatchObject({ code: 'INVALID_MESSAGE' });
    await untilReady(channel, queue, 1);
    expect([onDelivery.mock.calls, connection.open]).toEqual([[], true]);
  });
});

describe('the 0-9-1 driver, scripted', () => {
  /** Refuses every `exchange.declare` for lack of permission, and grants the rest, until `work` is done. */
  async function withoutPermission<T>(work: (connection: Amqp091Connection) => Promise<T>): Promise<T> {
    const script = Script.open();
    let done = false;
    const result = work(new Amqp091Connection(script.session)).finally(() => (done = true));
    await until(() => {
      for (const { channel, name } of script.sent()) {
        if (name === 'exchange.declare') script.receive(method(channel, 'channel.close', { replyCode: 403 }));
        else if (!name.endsWith('-ok')) script.receive(method(channel, `${name}-ok` as any));
      }
      return done;
    }, 'the work');
    return result;
  }

  it('opens a sender, and finds an exchange of no known type, where it may not look', async () => {
    const sender = await withoutPermission((connection) =>
      connection.openSender({ exchange: 'orders', onWritable() {} }),
    );
    expect(sender.writable).toBe(true);
    expect(await withoutPermission(({ topology }) => topology.findExchange('orders'))).toEqual({});
  });

  it('opens few channels for many calls, and fails them all at the first deadline', async () => {
    const script = Script.open();
    const { topology } = new Amqp091Connection(script.session);
    const calls = numbered(100).map((name) => failure(topology.findQueue(name)));
    expect(script.sentNames()).toEqual(Array(4).fill('channel.open'));
    script.expireDeadlines();
    expect(new Set((await Promise.all(calls)).map(({ code }) => code))).toEqual(new Set(['TIMEOUT']));
  });
});
