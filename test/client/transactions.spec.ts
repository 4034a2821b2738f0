import type { Delivery } from 'nestjs-amqp-kit/client';
import { describeBroker } from '../support/broker.js';
import { failure, numbered, readyCount, scene, takeAll, texts, untilReady } from './scene.js';

describeBroker('transactions', () => {
  it('publish at the commit, and not after a rollback', async () => {
    const { channel, queue } = await scene({ channel: {} });
    await channel.txSelect();
    channel.publish('', queue, 'dropped');
    await channel.txRollback();
    channel.publish('', queue, 'kept');
    expect(await readyCount(channel, queue)).toBe(0);
    await channel.txCommit();
    expect(texts(await takeAll(channel, queue))).toEqual(['kept']);
  });

  it('commit an ack and a publish together through the helper', async () => {
    const { connection, channel, queue } = await scene({ channel: {}, holding: ['in'] });
    const delivery = await channel.get(queue);
    const result = await channel.transaction(() => {
      channel.publish('', queue, 'out');
      return delivery?.ack();
    });
    await channel.close();
    expect(result).toBe(true);
    expect(texts(await takeAll(await connection.channel(), queue))).toEqual(['out']);
  });

  it('roll back when the work throws, after which its deliveries are unsettled and not acked along', async () => {
    const { connection, channel, queue } = await scene({ channel: {}, holding: numbered(4) });
    const held = (await Promise.all(numbered(4).map(() => channel.get(queue)))) as Delivery[];
    const failing = channel.transaction(() => {
      held[0].ack();
      held[1].ack();
      channel.publish('', queue, 'dropped');
      throw new Error('Oops');
    });
    await expect(failing).rejects.toThrow('Oops');

    expect(await channel.transaction(() => held.slice(1).map((delivery) => delivery.ack()))).toEqual([
      true,
      true,
      true,
    ]);
    await channel.close();
    const other = await connection.channel();
    await untilReady(other, queue, 1);
    expect(texts(await takeAll(other, queue))).toEqual(['0']);
  });

  it('do not overlap', async () => {
    const { channel, queue } = await scene({ channel: {} });
    const first = channel.transaction(() => channel.publish('', queue, 'a'));
    expect(await failure(channel.transaction(() => undefined))).toMatchObject({ code: 'RESOURCE_LOCKED' });
    await first;
    expect(await readyCount(channel, queue)).toBe(1);
  });

  it('are refused on a confirm channel', async () => {
    const work = jest.fn();
    expect(await failure((await scene()).channel.transaction(work))).toMatchObject({ code: 'PRECONDITION_FAILED' });
    expect(work).not.toHaveBeenCalled();
  });
});
