import type { Delivery } from '../../libs/core/driver.js';
import { uniqueName } from '../support/broker.js';
import { until } from '../support/wait.js';
import { amqpError, bodiesOf, numbered, QUORUM, type Scene } from './scene.js';

export function receiverRules(scene: Scene): void {
  const { it } = scene;

  /** A receiver that holds `count` unsettled messages, which are all that its queue had. */
  async function holding(count: number, args = {}) {
    const queue = await scene.filledQueue(numbered(count), args);
    const connection = await scene.connect();
    const { receiver, received, deliveries } = await scene.receiver(connection, queue);
    return { queue, connection, receiver, received, deliveries, held: await received(count) };
  }

  it('fails to open on a missing queue with NOT_FOUND, and harms nothing', async () => {
    const connection = await scene.connect();

    await expect(scene.receiver(connection, uniqueName('missing'))).rejects.toEqual(amqpError('NOT_FOUND'));

    await scene.roundTrip(connection);
  });

  describe.each([
    ['classic', {}],
    ['quorum', QUORUM],
  ])('on a %s queue', (_type, args) => {
    it('never holds more than its prefetch, and gets everything in order', async () => {
      const queue = await scene.filledQueue(numbered(60), args);
      const connection = await scene.connect();
      let [unsettled, most] = [0, 0];
      const onDelivery = () => void (most = Math.max(most, ++unsettled));
      const { received, deliveries } = await scene.receiver(connection, queue, { prefetch: 3, onDelivery });
      await received(3);
      await scene.roundTrip(connection);

      for (let index = 0; index < 60; index++) {
        (await received(index + 1))[index].settle('accept');
        unsettled--;
      }

      expect(most).toBe(3);
      expect(bodiesOf(deliveries)).toEqual(numbered(60));
    });

    it('keeps getting messages while it holds an old one', async () => {
      const queue = await scene.filledQueue(numbered(20), args);
      const onDelivery = (delivery: Delivery) => delivery.body.toString() !== '0' && delivery.settle('accept');
      const { receiver, received } = await scene.receiver(await scene.connect(), queue, { prefetch: 2, onDelivery });

      await received(20);
      await receiver.close();

      expect(bodiesOf(await scene.contents(queue))).toEqual(['0']);
    });

    it('settles each message by itself, in any order', async () => {
      const dead = await scene.queue();
      const deadLetters = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead };
      const { queue, receiver, held } = await holding(7, { ...args, ...deadLetters });
      await receiver.stop();

      const results = [
        held[6].settle('accept'),
        held[3].settle('reject'),
        held[0].settle('accept'),
        held[4].settle('release'),
        held[2].settle('accept'),
      ];
      await receiver.close();

      expect(results).not.toContain(false);
      await scene.ready(dead, 1);
      expect(bodiesOf(await scene.contents(dead))).toEqual(['3']);
      expect(bodiesOf(await scene.contents(queue)).sort()).toEqual(['1', '4', '5']);
    });

    it('ends alone, with NOT_FOUND, when its queue is deleted', async () => {
      const { queue, connection, receiver, held } = await holding(1, args);

      await scene.topology.deleteQueue(queue);

      expect(await receiver.closed).toEqual(amqpError('NOT_FOUND'));
      expect(held[0].settle('accept')).toBe(false);
      await receiver.stop();
      await scene.roundTrip(connection);
    });
  });

  it('has a prefetch of its own, and settles only its own messages', async () => {
    const [one, two] = [await scene.filledQueue(numbered(5)), await scene.filledQueue(numbered(5))];
    const connection = await scene.connect();
    const idle = await scene.receiver(connection, one, { prefetch: 2 });
    await idle.received(2);

    const busy = await scene.receiver(connection, two, { prefetch: 5 });
    for (const delivery of await busy.received(5)) delivery.settle('accept');
    await connection.close();

    expect(idle.deliveries).toHaveLength(2);
    expect(bodiesOf(await scene.contents(one))).toEqual(numbered(5));
    expect(await scene.contents(two)).toHaveLength(0);
  });

  it('gets a released message again, marked as redelivered', async () => {
    const { held, received } = await holding(1);

    held[0].settle('release');

    expect((await received(2)).map(({ redelivered, deliveryCount }) => [redelivered, deliveryCount])).toEqual([
      [false, 0],
      [true, 0],
    ]);
  });

  it('counts earlier deliveries on a quorum queue', async () => {
    const queue = await scene.filledQueue(['poison'], QUORUM);
    const counts: number[] = [];

    while (counts.length < 3) {
      const connection = await scene.connect();
      const [delivery] = await (await scene.receiver(connection, queue)).received(1);
      counts.push(delivery.deliveryCount);
      connection.destroy();
    }

    expect(counts).toEqual([0, 1, 2]);
  });

  it("does not take a publisher's header for a delivery count", async () => {
    const connection = await scene.connect();
    const queue = await scene.queue();
    const { received } = await scene.receiver(connection, queue);

    scene.send(await scene.sender(connection), queue, { properties: { headers: { 'x-delivery-count': 7 } } });

    expect((await received(1))[0].deliveryCount).toBe(0);
  });

  it('lets the first settlement win, and writes no other', async () => {
    const { queue, receiver, held, received } = await holding(1);

    const results = (['accept', 'accept', 'release', 'reject'] as const).map((verdict) => held[0].settle(verdict));

    expect(results).toEqual([true, false, false, false]);
    await scene.fill(queue, ['next']);
    expect(bodiesOf(await received(2))).toEqual(['0', 'next']);
    await receiver.close();
    expect(await receiver.closed).toBeUndefined();
  });

  it('gets nothing after stop(), and can still settle what it holds', async () => {
    const { queue, connection, receiver, held, deliveries } = await holding(2);

    await Promise.all([receiver.stop(), receiver.stop()]);
    await scene.fill(queue, ['late']);
    await scene.roundTrip(connection);

    expect(deliveries).toHaveLength(2);
    expect(held.map((delivery) => delivery.settle('accept'))).toEqual([true, true]);
    await receiver.close();
    expect(bodiesOf(await scene.contents(queue))).toEqual(['late']);
  });

  it('loses nothing when it is stopped in full flow', async () => {
    const queue = await scene.filledQueue(numbered(500), QUORUM);
    const connection = await scene.connect();
    const onDelivery = (delivery: Delivery) => delivery.settle('accept');
    const { receiver, received, deliveries } = await scene.receiver(connection, queue, { prefetch: 10, onDelivery });
    await received(20);

    await receiver.stop();
    const beforeTheStop = bodiesOf(deliveries);
    await scene.roundTrip(connection);
    await receiver.close();

    expect(bodiesOf(deliveries)).toEqual(beforeTheStop);
    expect([...beforeTheStop, ...bodiesOf(await scene.contents(queue))].sort()).toEqual(numbered(500).sort());
  });

  it.each(['receiver', 'connection'] as const)(
    'sends its settlements and hands back the rest when the %s closes',
    async (which) => {
      const { queue, connection, receiver, held } = await holding(3);

      held[0].settle('accept');
      held[2].settle('accept');
      await { receiver, connection }[which].close();

      expect(await receiver.closed).toBeUndefined();
      expect(held[1].settle('accept')).toBe(false);
      expect(bodiesOf(await scene.contents(queue))).toEqual(['1']);
    },
  );

  it('hands back what it holds when it is cut, and can no longer settle it', async () => {
    const { queue, receiver, held } = await holding(2);

    scene.network.cut();
    await receiver.closed;

    expect(held[0].settle('accept')).toBe(false);
    await receiver.stop();
    expect(bodiesOf(await scene.contents(queue))).toEqual(['0', '1']);
  });

  it('never settles on the receiver that took its place', async () => {
    const { queue, connection, receiver, held } = await holding(1);
    await receiver.close();
    const successor = await scene.receiver(connection, queue);
    await successor.received(1);

    expect(held[0].settle('accept')).toBe(false);

    await successor.receiver.close();
    expect(bodiesOf(await scene.contents(queue))).toEqual(['0']);
  });

  it('keeps others off the queue when it is exclusive, or refuses to open', async () => {
    const queue = await scene.queue();
    const connection = await scene.connect();
    const opening = scene.receiver(connection, queue, { exclusive: true });
    if (scene.harness.lacks.includes('exclusive')) return expect(opening).rejects.toEqual(amqpError('UNSUPPORTED'));
    const { received } = await opening;

    await expect(scene.receiver(connection, queue)).rejects.toEqual(amqpError());

    await scene.fill(queue, ['mine']);
    expect(bodiesOf(await received(1))).toEqual(['mine']);
  });

  it('is served first when its priority is higher', async () => {
    const queue = await scene.queue();
    const connection = await scene.connect();
    const low = await scene.receiver(connection, queue);
    const high = await scene.receiver(connection, queue, { priority: 5, consumerTag: 'preferred' });

    await scene.fill(queue, numbered(10));

    await until(() => low.deliveries.length + high.deliveries.length === 10, 'all ten');
    expect(bodiesOf(high.deliveries)).toEqual(numbered(10));
  });
}
