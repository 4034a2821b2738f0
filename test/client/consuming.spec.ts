import type { Channel, ConsumeOptions, Delivery } from 'nestjs-amqp-kit/client';
import { describeBroker, uniqueName } from '../support/broker.js';
import { until } from '../support/wait.js';
import {
  failure,
  numbered,
  open,
  readyCount,
  scene,
  startProxy,
  takeAll,
  texts,
  untilLength,
  untilReady,
  withCode,
} from './scene.js';

async function consume(channel: Channel, queue: string, count: number, options?: ConsumeOptions) {
  const deliveries: Delivery[] = [];
  const consumer = await channel.consume(queue, (delivery) => deliveries.push(delivery), options);
  await untilLength(deliveries, count);
  return { deliveries, consumer };
}

describeBroker('consuming', () => {
  it('keeps to the prefetch, and can settle what it holds after a cancel', async () => {
    const { connection, channel, queue } = await scene({ holding: numbered(5) });
    await channel.qos(2);
    const { deliveries, consumer } = await consume(channel, queue, 2);
    await Promise.all([consumer.cancel(), consumer.cancel()]);

    expect(await consumer.closed).toBeUndefined();
    expect(deliveries).toMatchObject(
      [1, 2].map((deliveryTag) => ({ deliveryTag, consumerTag: consumer.tag, routingKey: queue })),
    );
    expect(deliveries.map((delivery) => delivery.ack())).toEqual([true, true]);
    await channel.close();
    expect(texts(await takeAll(await connection.channel(), queue))).toEqual(['2', '3', '4']);
    expect(connection.stats()).toMatchObject({ delivered: 5, acked: 2, rejected: 0, channels: 1 });
  });

  it('acks a run in one frame', async () => {
    const { connection, channel, queue } = await scene({ holding: numbered(500) });
    const { deliveries } = await consume(channel, queue, 500);
    const before = connection.stats().bytesWritten;
    for (const delivery of deliveries.reverse()) delivery.ack();
    expect(await until(() => connection.stats().bytesWritten - before, 'the write')).toBe(21);
    await channel.close();
    expect(await readyCount(await connection.channel(), queue)).toBe(0);
  });

  it('never acks along what another consumer or a get on the channel holds', async () => {
    const { connection, channel, queue } = await scene({ holding: numbered(21) });
    await channel.qos(10);
    const first = await consume(channel, queue, 10);
    await channel.get(queue);
    const second = await consume(channel, queue, 10);
    for (const delivery of [...first.deliveries, ...second.deliveries]) if (`${delivery.body}` !== '15') delivery.ack();
    await channel.close();

    const other = await connection.channel();
    await untilReady(other, queue, 2);
    expect(texts(await takeAll(other, queue))).toEqual(['10', '15']);
  });

  it('requeues on nack and dead-letters on reject, unless told otherwise, and only once', async () => {
    const dead = uniqueName('dead');
    const { channel, queue } = await scene({
      holding: numbered(4),
      queue: { arguments: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead } },
    });
    await channel.queueDeclare(dead);
    const held = (await Promise.all(numbered(4).map(() => channel.get(queue)))) as Delivery[];

    const results = [
      held[0].nack(),
      held[1].reject(),
      held[2].nack({ requeue: false }),
      held[3].reject({ requeue: true }),
    ];

    expect(results).toEqual([true, true, true, true]);
    expect(held.flatMap((delivery) => [delivery.ack(), delivery.nack(), delivery.reject()])).not.toContain(true);
    await untilReady(channel, dead, 2);
    await untilReady(channel, queue, 2);
    expect(texts(await takeAll(channel, dead))).toEqual(['1', '2']);
    expect((await takeAll(channel, queue)).map(({ body, redelivered }) => `${body} ${redelivered}`)).toEqual([
      '0 true',
      '3 true',
    ]);
  });

  it('writes no settlement for a no-ack delivery', async () => {
    const { channel, queue } = await scene({ holding: ['a', 'b'] });
    const got = await channel.get(queue, { noAck: true });
    const { deliveries } = await consume(channel, queue, 1, { noAck: true });
    expect([got?.ack(), deliveries[0].ack()]).toEqual([false, false]);
    expect(await channel.get(queue)).toBeUndefined();
  });

  it('never settles an old tag on the channel that took its number', async () => {
    const { connection, channel, queue } = await scene({ client: { channelMax: 1 } });
    await channel.publishConfirmed('', queue, 'a');
    const stale = await channel.get(queue);
    await channel.close();
    const next = await connection.channel();
    const fresh = await until(() => next.get(queue), 'the message');

    expect([next.number, fresh.deliveryTag]).toEqual([channel.number, stale?.deliveryTag]);
    expect(stale?.ack()).toBe(false);
    expect(fresh.nack()).toBe(true);
    await untilReady(next, queue, 1);
  });

  it('ends its consumers, and voids their deliveries, when the socket is cut', async () => {
    const proxy = await startProxy();
    const { channel, queue } = await scene({ url: proxy.url, holding: ['a'] });
    const { deliveries, consumer } = await consume(channel, queue, 1);
    proxy.cut();
    expect(await consumer.closed).toMatchObject({ code: 'CONNECTION_LOST' });
    expect(deliveries[0].ack()).toBe(false);
  });

  it('hears when the broker cancels it, and keeps the channel', async () => {
    const { channel, queue } = await scene();
    const { consumer } = await consume(channel, queue, 0);
    await channel.queueDelete(queue);
    expect(await consumer.closed).toMatchObject(withCode('NOT_FOUND', queue));
    await channel.qos(1);
  });

  it('starts without waiting for an answer', async () => {
    const { channel, queue } = await scene({ holding: ['a'] });
    const { deliveries, consumer } = await consume(channel, queue, 1, { noWait: true });
    expect(deliveries[0].consumerTag).toBe(consumer.tag);
  });

  it('refuses a consumer tag while it is in use, and another consumer while one is exclusive', async () => {
    const { channel, queue } = await scene();
    const { consumer } = await consume(channel, queue, 0, { consumerTag: 'mine' });
    expect(await failure(consume(channel, queue, 0, { consumerTag: 'mine' }))).toMatchObject({
      code: 'PRECONDITION_FAILED',
    });
    await consumer.cancel();
    await consume(channel, queue, 0, { consumerTag: 'mine', exclusive: true });
    expect(await failure(consume(channel, queue, 0))).toMatchObject({ code: 'ACCESS_REFUSED' });
  });

  it('gets everything unsettled again after recover, and voids the old deliveries', async () => {
    const { channel, queue } = await scene({ holding: numbered(3) });
    const { deliveries } = await consume(channel, queue, 3);
    deliveries[0].ack();
    const recovering = channel.recover();
    expect(deliveries[1].ack()).toBe(false);
    await recovering;
    await untilLength(deliveries, 5);
    expect(deliveries.slice(3).map((again) => [`${again.body}`, again.redelivered, again.ack()])).toEqual([
      ['1', true, true],
      ['2', true, true],
    ]);
    expect(await readyCount(channel, queue)).toBe(0);
  });

  it('closes the channel and loses nothing when the callback throws', async () => {
    const { connection, channel, queue } = await scene({ holding: numbered(3) });
    const cause = new Error('Oops');
    const onDelivery = jest.fn(() => {
      throw cause;
    });
    await channel.consume(queue, onDelivery);
    expect(await channel.closed).toMatchObject({ code: 'CLOSED', cause });
    await untilReady(await connection.channel(), queue, 3);
    expect(onDelivery).toHaveBeenCalledTimes(1);
  });

  it('takes a header frame larger than its frameMax', async () => {
    const { channel, queue } = await scene();
    const headers = { big: 'x'.repeat(20_000) };
    await channel.publishConfirmed('', queue, 'a', { headers });
    const { deliveries } = await consume(await (await open({ frameMax: 8192 })).channel(), queue, 1);
    expect(deliveries[0].properties).toEqual({ headers });
  });

  it.each([
    ['maxInboundBodyBytes', 'x'.repeat(300_000), {}],
    ['maxHeaderBytes', '', { headers: { big: 'x'.repeat(20_000) } }],
  ])('leaves a message over %s in its queue, and marks it where it needs no ack', async (limit, body, properties) => {
    const { connection, channel, queue } = await scene({ client: { limits: { [limit]: 1000 } } });
    await channel.publishConfirmed('', queue, body, properties);
    await channel.publishConfirmed('', queue, 'small');
    const { deliveries, consumer } = await consume(await connection.channel(), queue, 0);

    expect(await consumer.closed).toMatchObject(withCode('INVALID_MESSAGE', `limits.${limit}`));
    expect(deliveries).toEqual([]);
    await untilReady(channel, queue, 2);
    expect(await takeAll(channel, queue)).toMatchObject([
      { body: Buffer.alloc(0), defect: withCode('INVALID_MESSAGE', limit) },
      { body: Buffer.from('small'), defect: undefined },
    ]);
  });

  it('makes a round trip with direct reply-to', async () => {
    const { channel, queue } = await scene();
    const server = await (await open()).channel();
    await server.consume(queue, ({ body, properties }) => server.publish('', properties.replyTo!, `${body}!`), {
      noAck: true,
    });
    const { deliveries } = await consume(channel, 'amq.rabbitmq.reply-to', 0, { noAck: true });
    await channel.publishConfirmed('', queue, 'ping', { replyTo: 'amq.rabbitmq.reply-to' });
    await untilLength(deliveries, 1);
    expect(texts(deliveries)).toEqual(['ping!']);
  });

  it('reads a stream from an offset', async () => {
    const { channel, queue } = await scene({
      holding: numbered(5),
      queue: { arguments: { 'x-queue-type': 'stream' } },
    });
    await channel.qos(10);
    const { deliveries } = await consume(channel, queue, 2, { arguments: { 'x-stream-offset': 3 } });
    expect(deliveries.map(({ properties }) => properties.headers?.['x-stream-offset'])).toEqual([3, 4]);
  });
});
