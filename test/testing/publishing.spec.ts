import { defineMessage } from 'nestjs-amqp-kit';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { z } from 'zod';
import { stage } from './stage.js';

const address = { exchange: 'fleet', routingKey: 'truck.{id}.gps' } as const;
const Gps = defineMessage({ ...address, schema: z.object({ at: z.iso.datetime() }) });
const at = '2026-01-01T00:00:00.000Z';
const params = { id: '7' };

describe(`a test's publish`, () => {
  it('gets a new id, unless it has its own or asks for none', async () => {
    const { broker, calls } = await stage();
    const shared = {};
    for (const properties of [shared, shared, { messageId: 'own' }, { messageId: null }])
      broker.sendToQueue('jobs', 1, properties);
    await broker.idle();

    const ids = calls.map(({ context }) => context.properties.messageId);
    const uuid = expect.stringMatching(/^[\da-f-]{36}$/);
    expect(ids).toEqual([uuid, uuid, 'own', undefined]);
    expect(ids[0]).not.toBe(ids[1]);
  });

  it('goes by a contract, whose schema sees the payload as it travels', async () => {
    const { broker, calls } = await stage(address);
    broker.publish(Gps, { at: new Date(at) as never }, { params, headers: { tenant: 'north' } });
    await broker.idle();
    expect(calls).toMatchObject([{ payload: { at }, context: { params, headers: { tenant: 'north' } } }]);
  });

  it.each([
    ['a payload that breaks the contract', { at: 'noon' }, { params }, 'INVALID_MESSAGE', /breaks its contract: at/],
    ['a missing param', { at }, undefined, 'INVALID_MESSAGE', /params.id is missing/],
    ['an unknown property', { at }, { params, header: {} }, 'CONFIG_INVALID', /header/],
  ])('is refused for %s', async (_, payload, properties, code, message) => {
    const { broker, calls } = await stage(address);
    expect(() => broker.publish(Gps, payload, properties as never)).toThrow(
      expect.objectContaining({ code, message: expect.stringMatching(message) }),
    );
    await broker.idle();
    expect(calls).toEqual([]);
  });

  it('leaves an asynchronous schema to the handler', async () => {
    const Slow = defineMessage({ ...address, schema: z.number().refine(() => Promise.resolve(false)) });
    const { broker, connection } = await stage();
    await connection.subscribe(Slow, { queue: 'slow' }, () => undefined);
    broker.publish(Slow, 1, { params });
    await broker.idle();
    expect(broker.queue('slow.dead').messages).toMatchObject([{ headers: { 'amqp-kit-reason': 'invalid' } }]);
  });
});

describe('capture()', () => {
  it('takes the matching publishes that no queue would, and leaves bound queues theirs', async () => {
    const { broker, publisher, handled } = await stage({ exchange: 'orders', routingKey: 'eu.paid' });
    const paid = broker.capture('orders', '*.paid');
    await publisher.publish('orders', 'eu.paid', 1);
    await publisher.publish('orders', 'us.paid', 2);
    await expect(publisher.publish('orders', 'us.lost', 3)).rejects.toMatchObject({ code: 'UNROUTABLE' });
    await broker.idle();

    expect(paid()).toMatchObject([{ payload: 1 }, { payload: 2, outcome: 'confirmed' }]);
    expect(handled()).toEqual([1]);
  });

  it('stands in for an exchange or a queue that nobody has declared, also after a failed publish', async () => {
    const { broker, publisher } = await stage();
    await expect(publisher.publish(Gps, { at }, { params })).rejects.toMatchObject({ code: 'NOT_FOUND' });
    broker.clearPublished();
    const [positions, emails] = [broker.capture(Gps), broker.capture('', 'emails')];
    await publisher.publish(Gps, { at }, { params });
    await publisher.sendToQueue('emails', 'hello');

    expect(positions()).toMatchObject([{ routingKey: 'truck.7.gps', payload: { at } }]);
    expect(emails()).toMatchObject([{ payload: 'hello' }]);
  });

  it('lets an app that starts later declare the exchange with any type, and nackNext() still refuse', async () => {
    const broker = new InMemoryBroker();
    const news = broker.capture('news');
    const topology = { exchanges: [{ name: 'news', type: 'fanout' as const }] };
    const { publisher } = await stage({}, undefined, { broker, topology });
    broker.nackNext();
    await expect(publisher.publish('news', '', 1)).rejects.toMatchObject({ code: 'NACKED' });
    await publisher.publish('news', '', 2);
    expect(news().map(({ outcome }) => outcome)).toEqual(['nacked', 'confirmed']);
  });

  it('needs an exchange or a contract', () => {
    expect(() => new InMemoryBroker().capture({ exchange: 'orders' } as never)).toThrow(/exchange or contract/);
  });
});
