import type { Browser, Delivery } from '../../libs/core/driver.js';
import { uniqueName } from '../support/broker.js';
import { amqpError, bodiesOf, numbered, QUORUM, type Scene } from './scene.js';

async function takeAll(browser: Browser): Promise<Delivery[]> {
  const taken: Delivery[] = [];
  for (let next = await browser.next(); next !== undefined; next = await browser.next()) taken.push(next);
  return taken;
}

export function browserRules(scene: Scene): void {
  // Without a delivery limit, a quorum queue puts returned messages at its back. With one, it restores the order only
  // among the messages of one consumer, and each basic.get counts as a consumer of its own.
  const limitedQuorum = { ...QUORUM, 'x-delivery-limit': 2 ** 31 - 1 };

  it.each([
    ['classic', {}],
    ['quorum', limitedQuorum],
  ])("puts a %s queue's unsettled messages back in their order, however often", async (_type, args) => {
    const queue = await scene.filledQueue(numbered(50), args);
    const connection = await scene.connect();
    let left = numbered(50);

    for (const remove of [7, 0, 47]) {
      const browser = await connection.openBrowser!(queue);
      const taken = await takeAll(browser);
      expect(bodiesOf(taken)).toEqual(left);
      expect(taken[remove].settle('accept')).toBe(true);
      await Promise.all([browser.close(), browser.close()]);
      expect(await browser.closed).toBeUndefined();
      left = left.filter((_, index) => index !== remove);
      await scene.ready(queue, left.length);
    }

    expect(bodiesOf(await scene.contents(queue))).toEqual(left);
  });

  it.each([
    ['classic', {}],
    ['quorum', limitedQuorum],
  ])('takes from a %s queue in batches, no more than are wanted, and keeps the order', async (_type, args) => {
    const queue = await scene.filledQueue(numbered(300), args);
    const connection = await scene.connect();
    let left = numbered(300);

    for (const wanted of [100, 280, 20]) {
      const browser = await connection.openBrowser!(queue);
      const taken: Delivery[] = [];
      while (taken.length < wanted) taken.push((await browser.next(wanted - taken.length))!);
      expect(bodiesOf(taken)).toEqual(left.slice(0, wanted));
      expect(browser.backlog).toBe(left.length);
      await scene.ready(queue, left.length - wanted);
      for (const index of [3, 17]) taken[index].settle('accept');
      await browser.close();
      left = left.filter((_, index) => index !== 3 && index !== 17);
      await scene.ready(queue, left.length);
    }

    expect(bodiesOf(await scene.contents(queue))).toEqual(left);
  });

  it('comes to the end of a queue whose messages another browser has taken meanwhile', async () => {
    const queue = await scene.filledQueue(numbered(6), limitedQuorum);
    const connection = await scene.connect();
    const [slow, quick] = [await connection.openBrowser!(queue), await connection.openBrowser!(queue)];
    await slow.next(6);
    for (let count = 0; count < 3; count++) await quick.next();

    const rest = [await slow.next(5), await slow.next(4)] as Delivery[];

    expect([bodiesOf(rest), await slow.next(3)]).toEqual([numbered(6).slice(4), undefined]);
    await Promise.all([slow.close(), quick.close()]);
    await scene.ready(queue, 6);
  });

  it('fails on a missing queue with NOT_FOUND, and harms nothing', async () => {
    const connection = await scene.connect();

    await expect(connection.openBrowser!(uniqueName('missing')).then(takeAll)).rejects.toEqual(amqpError('NOT_FOUND'));

    await scene.roundTrip(connection);
  });

  it('ends with its connection, after which it neither takes nor settles', async () => {
    const queue = await scene.filledQueue(numbered(2));
    const browser = await (await scene.connect()).openBrowser!(queue);
    const held = await browser.next();

    scene.network.cut();

    expect(await browser.closed).toEqual(amqpError('CONNECTION_LOST'));
    expect(held?.settle('accept')).toBe(false);
    await expect(browser.next()).rejects.toEqual(amqpError());
    await scene.ready(queue, 2);
  });
}
