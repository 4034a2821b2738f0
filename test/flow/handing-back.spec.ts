import { RetryAfterError } from 'nestjs-amqp-kit';
import { alwaysFails, latch, range } from '../support/handlers.js';
import { startScene } from './scene.js';

const MINUTE_MS = 60_000;

describe('an open breaker', () => {
  it('parks nothing when the outage has filled its quorum queue', async () => {
    const dependency = { up: false };
    const queue = { name: 'jobs', type: 'quorum', maxLength: 3, overflow: 'reject-publish' };
    const scene = await startScene({ queue, breaker: { failures: 1, openMs: 1_000 } }, async () => {
      if (dependency.up) return;
      // A sender takes the room that each trial makes.
      await fill();
      alwaysFails();
    });
    let accepted = 0;
    const fill = () => scene.publisher.sendToQueue('jobs', accepted).then(() => ++accepted && fill(), String);
    scene.send(-1);

    await scene.broker.advance(30_000);
    expect(scene.counts()).toMatchObject({ breaker: 'open', parked: 0 });
    dependency.up = true;
    await scene.broker.advance(10 * MINUTE_MS);

    expect(scene.counts()).toMatchObject({ handled: accepted + 1, parked: 0 });
  });

  it('parks nothing when an alarm keeps its trials from moving', async () => {
    const dependency = { up: false };
    const options = { queue: { name: 'jobs', type: 'quorum' }, breaker: { failures: 1, openMs: 1_000 } };
    const scene = await startScene(options, () => dependency.up || alwaysFails());
    scene.send(1);
    await scene.broker.idle();

    scene.broker.block();
    await scene.broker.advance(16_000);
    const blocked = scene.broker.advance(1_000);
    await scene.reaches('awaitingCopy', 1);
    dependency.up = true;
    scene.broker.unblock();
    await blocked;

    expect(scene.counts()).toMatchObject({ handled: 1, parked: 0 });
  });
});

describe('a rate limit with a long window', () => {
  const queue = { name: 'jobs', type: 'quorum' };
  const options = { queue, orderBy: () => 'one key', rateLimit: { max: 1, perMs: 60 * MINUTE_MS } };

  it('is refused where handing back would use up the delivery limit', async () => {
    await expect(startScene({ ...options, prefetch: 32 })).rejects.toThrow('Set prefetch to 8 or less');
  });

  it('parks nothing with the prefetch that the refusal names', async () => {
    const scene = await startScene({ ...options, prefetch: 8 });
    scene.send(...range(18));

    await scene.broker.advance(18 * 60 * MINUTE_MS);

    expect(scene.counts()).toMatchObject({ handled: 18, parked: 0 });
  });
});

describe('a batch that pauses its queue as a retry arrives', () => {
  it('hands the retry back too', async () => {
    const options = {
      batch: { size: 2, waitMs: 5_000 },
      retry: { delaysMs: [1_000] },
      rateLimit: { max: 2, perMs: 60 * MINUTE_MS },
    };
    const scene = await startScene(options, (items) => items.includes('bad') && alwaysFails());
    scene.send('bad');
    await scene.broker.advance(5_000);
    scene.send('good');

    await scene.broker.advance(1_000);

    expect(scene.ran()).toEqual(['bad/1', 'good/1']);
    expect(scene.broker.queue('jobs')).toMatchObject({ unacked: 0, messages: [{ payload: 'bad' }] });
  });
});

describe('a handler that is cancelled during its pause', () => {
  it('leaves its message to the handler that takes its place', async () => {
    const busy = () => Promise.reject(new RetryAfterError(1_000, { pause: true }));
    const scene = await startScene({ exchange: 'events', routingKey: 'a' }, busy);
    const taken = [];
    await scene.connection.subscribe({ queue: 'jobs', exchange: 'events', routingKey: '#' }, (n) => taken.push(n));
    scene.broker.publish('events', 'a', 1);
    await scene.broker.idle();

    await scene.connection.subscription('Jobs.run').cancel();
    await scene.broker.advance(1_000);

    expect(taken).toEqual([1]);
    expect(scene.calls).toHaveLength(1);
  });
});

describe('too many abandoned calls', () => {
  it("don't cost an auto-delete queue its messages", async () => {
    const end = latch();
    const options = { queue: { name: 'jobs', autoDelete: true }, timeoutMs: 10, concurrency: 1, retry: false };
    const scene = await startScene(options, (n) => n < 11 && end.opened);
    scene.send(...range(13));
    for (let call = 0; call < 12; call++) await scene.broker.advance(10);
    expect(scene.calls).toHaveLength(11);

    end.open();
    await scene.broker.idle();

    expect(scene.counts().handled).toBe(2);
  });
});
