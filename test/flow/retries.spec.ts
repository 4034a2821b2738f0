import { AmqpError, RetryAfterError } from 'nestjs-amqp-kit';
import { range } from '../support/handlers.js';
import { startScene } from './scene.js';

const throwing = (error) => () => Promise.reject(error);

describe('rateLimit', () => {
  it('starts at most max calls in any window, retries included, and leaves the backlog in the broker', async () => {
    const options = { rateLimit: { max: 2, perMs: 60_000 }, retry: { delaysMs: [1], inPlace: true } };
    const scene = await startScene(options, (n, { attempt }) => n === 0 && attempt === 1 && throwing(new Error())());
    scene.send(0);
    await scene.broker.advance(30_000);
    scene.send(...range(10).slice(1));

    const counts = [];
    for (const ms of [29_999, 1, 1, 59_998, 2]) {
      await scene.broker.advance(ms);
      counts.push(scene.calls.length);
    }

    expect(counts).toEqual([2, 3, 4, 4, 6]);
    expect(scene.broker.queue('jobs')).toMatchObject({ unacked: 2 });
  });

  it('holds nothing through a wait that would reach the consumer timeout', async () => {
    const scene = await startScene({ rateLimit: { max: 1, perMs: 3_600_000 } });
    scene.send(1, 2);

    await scene.broker.advance(3_599_999);
    expect(scene.broker.queue('jobs')).toMatchObject({ unacked: 0, messages: [{ payload: 2 }] });
    await scene.broker.advance(1);

    expect(scene.ran()).toEqual(['1/1', '2/1']);
  });

  it('lets a drain hand back what waits', async () => {
    const scene = await startScene({ rateLimit: { max: 1, perMs: 1_000 } });
    scene.send(1, 2, 3);
    await scene.broker.idle();

    await scene.connection.drain();

    expect(scene.broker.queue('jobs').messages.map(({ payload }) => payload)).toEqual([2, 3]);
  });
});

describe('retry.rules', () => {
  class Busy extends Error {}
  class Gone extends Error {}
  const rules = [
    { when: Gone, delaysMs: [] },
    { when: Busy, delaysMs: [5, 5] },
    { when: (error) => error.code === 'UNROUTABLE', delaysMs: [7] },
    { when: Error, delaysMs: [1, 1, 1] },
  ];

  it.each([
    [new Gone(), 1, 0],
    [new Busy(), 3, 10],
    [new AmqpError('UNROUTABLE', 'not yet'), 2, 7],
    ['no rule', 2, 100],
  ])('gives %p the delays of the first that matches', async (error, attempts, totalMs) => {
    const scene = await startScene({ retry: { delaysMs: [100], rules } }, throwing(error));
    scene.send(1);

    await scene.broker.advance(Math.max(0, totalMs - 1));
    expect(scene.counts().parked).toBe(totalMs === 0 ? 1 : 0);
    await scene.broker.advance(1);

    expect(await scene.deadLetters.list('jobs')).toMatchObject([{ attempts }]);
  });
});

describe('RetryAfterError', () => {
  const once = (error) => jest.fn().mockImplementationOnce(throwing(error));

  it.each([
    [1_500, {}, 2_000],
    [200_000, {}, 200_000],
    [200_000, { retry: { inPlace: true } }, 200_000],
  ])('brings the message back no sooner than %i ms, for one attempt: %j', async (delayMs, options, byMs) => {
    const scene = await startScene(options, once(new RetryAfterError(delayMs)));
    scene.send(1, 2);

    await scene.broker.advance(delayMs - 1);
    expect(scene.ran()).toEqual(['1/1', '2/1']);
    await scene.broker.advance(byMs - delayMs + 1);

    expect(scene.ran()).toEqual(['1/1', '2/1', '1/2']);
    expect(scene.types()).toEqual(['retried']);
  });

  it('parks the message at its last attempt', async () => {
    const scene = await startScene({ retry: false }, throwing(new RetryAfterError(5, { cause: new Error('503') })));
    scene.send(1);
    await scene.broker.idle();

    expect(await scene.deadLetters.list('jobs', { filter: { error: '503' } })).toHaveLength(1);
  });

  it.each([5_000, 3_600_000])('with pause starts nothing for %i ms, and costs no attempt', async (delayMs) => {
    const scene = await startScene(
      { retry: false, concurrency: 1 },
      once(new RetryAfterError(delayMs, { pause: true })),
    );
    scene.send(1, 2);

    await scene.broker.advance(delayMs - 1);
    expect(scene.ran()).toEqual(['1/1']);
    expect(scene.health.check('amqp').amqp.status).toBe('up');
    await scene.broker.advance(1);

    expect(scene.ran()).toEqual(['1/1', '1/1', '2/1']);
  });

  it('refuses a delay that is no number, as from a Retry-After header that holds a date', () => {
    expect(() => new RetryAfterError(Number('Wed, 21 Oct'))).toThrow('not NaN');
  });
});
