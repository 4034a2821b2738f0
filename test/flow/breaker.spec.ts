import { NonRetryableError } from 'nestjs-amqp-kit';
import { alwaysFails, range } from '../support/handlers.js';
import { startScene } from './scene.js';

const HOUR_MS = 3_600_000;
const byParity = ({ body }) => JSON.parse(body) % 2;

async function duringOutage(options) {
  const dependency = { up: false };
  const scene = await startScene({ breaker: true, ...options }, () => dependency.up || alwaysFails());
  return Object.assign(scene, { dependency });
}

describe('a breaker', () => {
  it.each([
    ['a classic queue', {}, 100],
    ['a quorum queue', { queue: { name: 'jobs', type: 'quorum' } }, 100],
    ['a single message', { queue: { name: 'jobs', type: 'quorum' } }, 1],
    ['no retries', { retry: false }, 3],
    ['batches', { batch: { size: 4, waitMs: 10 } }, 100],
    ['orderBy', { orderBy: byParity }, 100],
    ['a stream', { queue: { name: 'jobs', type: 'stream' }, stream: { from: 'first' } }, 10],
  ])('parks nothing in an outage of an hour, with %s', async (_, options, total) => {
    const scene = await duringOutage(options);
    scene.send(...range(total));

    await scene.broker.advance(HOUR_MS, { timeoutMs: 20_000 });
    expect(scene.counts()).toMatchObject({ breaker: 'open', handled: 0, parked: 0 });
    expect(scene.calls.length).toBeLessThan(5 + HOUR_MS / 30_000 + 2);
    const notices = [expect.stringContaining('the breaker of Jobs.run is open: out of stock')];
    expect(scene.health.check('amqp').amqp).toMatchObject({ status: 'up', notices });
    scene.dependency.up = true;
    await scene.broker.advance(31_000);

    expect(scene.counts()).toMatchObject({ breaker: 'closed', state: 'consuming', handled: total, parked: 0 });
    expect(scene.types().filter((type) => type.startsWith('breaker'))).toEqual(['breakerOpened', 'breakerClosed']);
  });

  it.each([
    [{}, 4],
    [{ orderBy: byParity }, 2],
  ])('tries another message each time, and none loses an attempt: %j', async (options, different) => {
    const scene = await duringOutage({ breaker: { failures: 1, openMs: 100 }, ...options });
    scene.send(...range(4));
    await scene.broker.idle();
    const before = scene.calls.length;

    await scene.broker.advance(400);

    const trials = scene.ran().slice(before);
    expect(trials).toHaveLength(4);
    expect(new Set(trials).size).toBe(different);
    expect(trials.filter((trial) => !trial.endsWith('/1'))).toEqual([]);
  });

  it('keeps the order of a key through an outage', async () => {
    const scene = await duringOutage({ orderBy: byParity });
    scene.send(...range(20));
    await scene.broker.advance(200_000);
    const before = scene.calls.length;
    scene.dependency.up = true;
    await scene.broker.advance(90_000);

    const handled = scene.calls.slice(before).map(({ payload }) => payload);
    expect(handled.toSorted((a, b) => (a % 2) - (b % 2))).toEqual(
      [0, 1].flatMap((odd) => range(10).map((n) => 2 * n + odd)),
    );
  });

  it.each([{}, { retry: false }])('lets one poison message among good ones be parked: %j', async (options) => {
    const scene = await startScene({ breaker: true, ...options }, (n) => n === 3 && alwaysFails());
    scene.send(...range(10));

    await scene.broker.advance(71_000);

    expect(scene.counts()).toMatchObject({ breaker: 'closed', handled: 9, parked: 1 });
    expect(scene.types()).not.toContain('breakerOpened');
  });

  it.each([
    ["can't be retried", true, new NonRetryableError('bad')],
    ['its when refuses', { when: () => false }, new Error('bad')],
  ])('ignores failures that %s', async (_, breaker, error) => {
    const scene = await startScene({ breaker, retry: false }, () => Promise.reject(error));
    scene.send(...range(10));
    await scene.broker.idle();

    expect(scene.counts()).toMatchObject({ breaker: 'closed', parked: 10 });
  });

  it("and the user's pause don't undo each other", async () => {
    const scene = await duringOutage({ breaker: { failures: 1, openMs: 100 } });
    const subscription = scene.connection.subscription('Jobs.run');
    scene.send(1);
    await scene.broker.idle();

    await subscription.resume();
    await scene.broker.idle();
    await subscription.pause();
    await scene.broker.advance(1_000);
    expect(scene.calls).toHaveLength(1);
    await subscription.resume();
    await scene.broker.idle();

    expect(scene.calls).toHaveLength(2);
  });

  it("frees its queue's other handlers when it is cancelled while open", async () => {
    const scene = await duringOutage({ exchange: 'events', routingKey: 'a', breaker: { failures: 1 } });
    const other = await scene.connection.subscribe(
      { queue: 'jobs', exchange: 'events', routingKey: 'b' },
      () => undefined,
    );
    scene.broker.publish('events', 'a', 1);
    await scene.broker.idle();
    expect(other.state).toBe('paused');

    await scene.connection.subscription('Jobs.run').cancel();
    await scene.broker.idle();

    expect(other.state).toBe('consuming');
  });

  it('is refused where an outage would use up the delivery limit', async () => {
    const options = { breaker: true, orderBy: byParity };
    const queue = { name: 'jobs', type: 'quorum' };

    await expect(startScene({ ...options, queue })).rejects.toThrow('x-delivery-limit');
    await startScene({ ...options, queue: { ...queue, arguments: { 'x-delivery-limit': 2 ** 31 - 1 } } });
  });
});
