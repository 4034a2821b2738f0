import { RetryAfterError } from 'nestjs-amqp-kit';
import { latch, range } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { never, startScene } from './scene.js';

describe('timeoutMs', () => {
  it('aborts the signal, fails the attempt, frees the slot and ignores the late result', async () => {
    const late = latch();
    const options = { timeoutMs: 1_000, concurrency: 1, retry: false };
    const scene = await startScene(options, (n) => (n === 1 ? late.opened : undefined));
    scene.send(1, 2);

    await scene.broker.advance(999);
    expect(scene.ran()).toEqual(['1/1']);
    await scene.broker.advance(1);
    late.open();
    await scene.broker.idle();

    expect(scene.calls[0].context.signal.reason).toMatchObject({ code: 'TIMEOUT' });
    expect(scene.counts()).toMatchObject({ handled: 1, parked: 1, inFlight: 0 });
    expect(await scene.deadLetters.list('jobs')).toMatchObject([{ payload: 1, code: 'TIMEOUT' }]);
    const about = {
      subscription: 'Jobs.run',
      queue: 'jobs',
      messageId: 'id-1',
      attempt: 1,
      error: { code: 'TIMEOUT' },
    };
    expect(scene.events).toMatchObject(['timedOut', 'parked'].map((type) => ({ type, ...about })));
  });

  it.each([
    ['until it ends', 300, 300],
    ['for one more timeout at most', undefined, 1_000],
  ])("keeps a key's next message behind the abandoned call %s", async (_, endsAfterMs, waitMs) => {
    const late = latch();
    const options = { timeoutMs: 1_000, retry: false, orderBy: () => 'one key' };
    const scene = await startScene(options, (n) => (n === 1 ? late.opened : undefined));
    scene.send(1, 2);

    await scene.broker.advance(1_000 + waitMs - 1);
    expect(scene.ran()).toEqual(['1/1']);
    if (endsAfterMs) late.open();
    await scene.broker.advance(1);

    expect(scene.ran()).toEqual(['1/1', '2/1']);
  });

  describe("a key's next message that waits for the abandoned call", () => {
    const byLetter = { timeoutMs: 1_000, retry: false, orderBy: ({ body }) => JSON.parse(body)[0] };

    it('counts toward the rate limit when it starts', async () => {
      const rateLimit = { max: 1, perMs: 800 };
      const scene = await startScene({ ...byLetter, rateLimit }, (name) => name === 'a1' && never());
      scene.send('a1', 'a2');
      await scene.broker.advance(1_900);
      scene.send('b1');

      await scene.broker.advance(799);
      expect(scene.ran()).toEqual(['a1/1', 'b1/1']);
      await scene.broker.advance(1);
      expect(scene.ran()).toEqual(['a1/1', 'b1/1', 'a2/1']);
    });

    it("doesn't start during a pause that has begun meanwhile", async () => {
      const busy = () => Promise.reject(new RetryAfterError(5_000, { pause: true }));
      const scene = await startScene(byLetter, (name) => (name === 'a1' ? never() : name === 'b1' && busy()));
      scene.send('a1', 'a2');
      await scene.broker.advance(1_500);
      scene.send('b1');

      await scene.broker.advance(4_999);
      expect(scene.ran()).toEqual(['a1/1', 'b1/1']);
      await scene.broker.advance(1);
      expect(scene.ran()).toContain('a2/1');
    });

    it('goes back to the broker when the subscription is paused', async () => {
      const scene = await startScene(byLetter, (name) => name === 'a1' && never());
      scene.send('a1', 'a2');
      await scene.broker.advance(1_500);

      await scene.connection.subscription('Jobs.run').pause();
      await scene.broker.advance(1_000);

      expect(scene.ran()).toEqual(['a1/1']);
      expect(scene.broker.queue('jobs')).toMatchObject({ unacked: 0, messages: [{ payload: 'a2' }] });
    });
  });

  it('stops the subscription and fails liveness past ten abandoned calls a slot, until one ends', async () => {
    const first = latch();
    const options = { timeoutMs: 10, concurrency: 1, prefetch: 1, retry: false };
    const scene = await startScene(options, (n) => (n === 0 ? first.opened : n < 11 ? never() : undefined));
    scene.send(...range(13));
    for (let call = 0; call < 11; call++) await scene.broker.advance(10);

    expect(scene.calls).toHaveLength(11);
    expect(scene.health.live('amqp').amqp).toMatchObject({
      status: 'down',
      message: expect.stringContaining('11 of its'),
    });
    first.open();
    await scene.reaches('handled', 2);
    expect(scene.health.live('amqp').amqp.status).toBe('up');
  });

  it("gives each item of a batch that timed out its own call, with a signal that hasn't aborted", async () => {
    const options = { timeoutMs: 100, retry: false, batch: { size: 2, waitMs: 0 } };
    const scene = await startScene(options, (items, [{ signal }]) =>
      items.includes(1) ? never() : signal.throwIfAborted(),
    );
    scene.send(1, 2);

    await scene.broker.advance(200);

    expect(scene.counts()).toMatchObject({ handled: 1, parked: 1 });
  });

  it('comes from defaults too', async () => {
    const scene = await startScene({}, never, { defaults: { timeoutMs: 50 } });
    scene.send(1);

    await scene.broker.advance(50);

    expect(scene.types()).toEqual(['timedOut', 'retried']);
  });
});

describe('a call without a timeout', () => {
  beforeEach(() => jest.useFakeTimers({ advanceTimers: true, doNotFake: ['setImmediate', 'nextTick'] }));
  afterEach(() => jest.useRealTimers());

  it('is logged once after five minutes, and shows in the stats', async () => {
    const end = latch();
    const scene = await startScene({}, () => end.opened);
    scene.send(1);
    await scene.reaches('inFlight', 1);

    jest.advanceTimersByTime(11 * 60_000);

    expect(scene.counts().oldestInFlightMs).toBeGreaterThanOrEqual(11 * 60_000);
    expect(scene.logs.filter(({ message }) => message.includes('has been running'))).toHaveLength(1);
    end.open();
    await scene.reaches('handled', 1);
    expect(scene.counts().oldestInFlightMs).toBeUndefined();
  });

  it('that holds the last slot after its channel is lost stops the subscription, and health says so', async () => {
    const end = latch();
    const scene = await startScene({ concurrency: 1 }, () => end.opened);
    scene.send(1, 2);
    await scene.reaches('inFlight', 1);
    scene.broker.disconnect();
    await until(() => scene.connection.stats().reconnects === 2, 'the reconnects');

    const down = { status: 'down', message: expect.stringContaining('give it a timeoutMs') };
    await until(() => scene.counts().error?.includes('channel is lost'), 'the reason');
    expect(scene.health.check('amqp').amqp).toMatchObject(down);
    expect(scene.health.live('amqp').amqp.status).toBe('up');
    jest.advanceTimersByTime(5 * 60_000);
    expect(scene.health.live('amqp').amqp).toMatchObject(down);
    expect(scene.broker.queue('jobs')).toMatchObject({ consumers: 0, unacked: 0 });

    end.open();
    await scene.reaches('handled', 2);
    expect(scene.health.check('amqp').amqp.status).toBe('up');
  });
});
