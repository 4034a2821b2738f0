import type { DriverConnection, TopologyAdmin } from '../../libs/core/driver.js';
import { uniqueName } from '../support/broker.js';
import { until } from '../support/wait.js';
import { amqpError, bindingSpec, bodiesOf, exchangeSpec, numbered, queueSpec, type Scene } from './scene.js';

export function topologyRules(scene: Scene): void {
  const { it } = scene;

  let connection: DriverConnection;
  let admin: TopologyAdmin;

  beforeEach(async () => {
    connection = await scene.connect();
    admin = connection.topology!;
  });

  it('declares an exchange, a queue and a binding, and takes the same again', async () => {
    const [exchange, queue] = [exchangeSpec(), queueSpec({ arguments: { 'x-message-ttl': 600_000 } })];

    for (let round = 0; round < 2; round++) {
      await admin.declareExchange(exchange);
      expect(await admin.declareQueue(queue)).toBe(queue.name);
      await admin.bind(bindingSpec(exchange.name, queue.name, { routingKey: 'a.*' }));
    }

    const sender = await scene.sender(connection, { exchange: exchange.name });
    await scene.confirmed(...['a.b', 'b.a'].map((body) => scene.send(sender, body, { body, mandatory: false })));
    expect(bodiesOf(await scene.contents(queue.name))).toEqual(['a.b']);
  });

  it('binds one exchange to another, with arguments', async () => {
    const source = exchangeSpec({ type: 'headers' });
    const { exchange, queue } = await scene.route();
    await admin.declareExchange(source);

    await admin.bind(bindingSpec(source.name, exchange, { destinationType: 'exchange', arguments: { zone: 'eu' } }));

    const sender = await scene.sender(connection, { exchange: source.name });
    const send = (zone: string) =>
      scene.send(sender, 'key', { body: zone, properties: { headers: { zone } }, mandatory: false });
    await scene.confirmed(send('us'), send('eu'));
    expect(bodiesOf(await scene.contents(queue))).toEqual(['eu']);
  });

  it('lets the broker name an exclusive queue, which is locked to its connection and goes with it', async () => {
    const spec = queueSpec({ name: '', durable: false, exclusive: true });
    const names = await Promise.all([admin.declareQueue(spec), admin.declareQueue(spec)]);
    expect(new Set(['', ...names]).size).toBe(3);
    await scene.receiver(connection, names[0]);

    await expect(scene.receiver(await scene.connect(), names[1])).rejects.toEqual(amqpError('RESOURCE_LOCKED'));

    await connection.close();
    const gone = async () => (await scene.topology.findQueue(names[1]).catch(() => 'locked')) === undefined;
    await until(gone, 'the queue to go');
  });

  it('finds what exists, and counts ready messages and consumers', async () => {
    const { exchange, queue } = await scene.route();
    await scene.fill(queue, numbered(5));
    await (await scene.receiver(connection, queue, { prefetch: 2 })).received(2);

    expect(await admin.findQueue(queue)).toEqual({ messages: 3, consumers: 1 });
    const found = await admin.findExchange(exchange);
    expect(found).toBeDefined();
    expect([undefined, 'topic']).toContain(found?.type);
  });

  it('finds nothing where there is nothing, and creates nothing by looking', async () => {
    const name = uniqueName('missing');

    for (let round = 0; round < 2; round++) {
      expect([await admin.findExchange(name), await admin.findQueue(name)]).toEqual([undefined, undefined]);
    }
  });

  it('purges a queue and says how many went', async () => {
    const queue = await scene.filledQueue(numbered(4));

    expect(await admin.purgeQueue(queue)).toBe(4);
    expect(await scene.contents(queue)).toHaveLength(0);
  });

  it('deletes a queue, even a full one', async () => {
    const queue = await scene.filledQueue(['held']);

    await admin.deleteQueue(queue);

    expect(await admin.findQueue(queue)).toBeUndefined();
  });

  it('gives each of many overlapping calls its own result, and a failure harms nothing', async () => {
    const { exchange, queue } = await scene.route();
    const locked = await scene.topology.declareQueue(queueSpec({ durable: false, exclusive: true }));
    const sender = await scene.sender(connection, { exchange });
    const { received } = await scene.receiver(connection, queue);
    const missing = uniqueName('missing');
    const failing = [
      ['TOPOLOGY_MISMATCH', () => admin.declareExchange(exchangeSpec({ name: exchange, type: 'fanout' }))],
      ['TOPOLOGY_MISMATCH', () => admin.declareQueue(queueSpec({ name: queue, arguments: { 'x-max-length': 5 } }))],
      ['NOT_FOUND', () => admin.bind(bindingSpec(missing, queue))],
      ['NOT_FOUND', () => admin.bind(bindingSpec(exchange, missing))],
      ['NOT_FOUND', () => admin.purgeQueue(missing)],
      ['ACCESS_REFUSED', () => admin.declareQueue(queueSpec({ name: `amq.${missing}` }))],
      ['RESOURCE_LOCKED', () => admin.declareQueue(queueSpec({ name: locked, durable: false, exclusive: true }))],
      ['PRECONDITION_FAILED', () => admin.declareQueue(queueSpec({ arguments: { 'x-message-ttl': -1 } }))],
      ['PRECONDITION_FAILED', () => admin.declareExchange(exchangeSpec({ type: 'no-such-type' }))],
    ] as const;
    const good = failing.map(() => queueSpec());

    const results = await Promise.all(
      failing
        .flatMap(([, call], index) => [call(), admin.declareQueue(good[index])])
        .map((call) => call.catch((e) => e)),
    );

    expect(results).toEqual(failing.flatMap(([code], index) => [amqpError(code), good[index].name]));
    await scene.confirmed(scene.send(sender, 'key'));
    await received(1);
  });

  it("passes on the broker's words about a mismatch", async () => {
    const name = await scene.queue({ 'x-max-length': 5 });

    await expect(admin.declareQueue(queueSpec({ name }))).rejects.toThrow('x-max-length');
  });
}
