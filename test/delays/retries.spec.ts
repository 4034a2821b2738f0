import { RetryAfterError } from 'nestjs-amqp-kit';
import { startScene } from '../flow/scene.js';
import { alwaysFails } from '../support/handlers.js';

const DAY = 86_400_000;
const root = { delays: { name: 'shop', maxMs: DAY } };

function retryAfter(delayMs: number, options?) {
  return (_, { attempt }) => {
    if (attempt === 1) throw new RetryAfterError(delayMs, options);
  };
}

describe('with delays, a retry', () => {
  it.each([0, 700, 90_001, 3 * DAY + 5])('comes back exactly when a RetryAfterError of %d ms says', async (delayMs) => {
    const { broker, calls, ran, types } = await startScene({ exchange: 'orders' }, retryAfter(delayMs), root);
    broker.publish('orders', 'order.created', 'a', { priority: 2, headers: { tenant: 'acme' } });
    if (delayMs > 0) {
      await broker.advance(delayMs - 1);
      expect(ran()).toEqual(['a/1']);
      expect(broker.queue('jobs')).toMatchObject({ messages: [], unacked: 0 });
    }
    await broker.advance(1);

    expect([ran(), types(), broker.published()]).toEqual([['a/1', 'a/2'], ['retried'], []]);
    const { context } = calls[1];
    expect(context).toMatchObject({ exchange: 'orders', routingKey: 'order.created', properties: { priority: 2 } });
    // What the first release reads, too.
    expect(context.headers).toEqual({
      tenant: 'acme',
      'amqp-kit-attempt': 1,
      'amqp-kit-exchange': 'orders',
      'amqp-kit-routing-key': 'order.created',
    });
  });

  it('has a retry queue for a delay of up to an hour, and none for a longer one', async () => {
    const retry = { delaysMs: [3_600_000, 2 * DAY] };
    const { broker, send, ran } = await startScene({ retry }, alwaysFails, root);
    expect(broker.queueNames.filter((name) => name.startsWith('jobs.retry'))).toEqual(['jobs.retry.3600000']);
    send('a');
    await broker.idle();
    expect(broker.queue('jobs.retry.3600000').messages).toHaveLength(1);
    await broker.advance(3_600_000 + 2 * DAY - 1);
    expect(ran()).toEqual(['a/1', 'a/2']);
    await broker.advance(1);
    expect(broker.queue('jobs.dead').messages).toMatchObject([{ headers: { 'amqp-kit-attempt': 3 } }]);
  });

  it('waits for room in a full work queue, as it would in a retry queue', async () => {
    const { broker, send, ran, types } = await startScene({}, retryAfter(700), root);
    send('a');
    await broker.idle();
    broker.nackNext(3, { routingKey: 'jobs' });

    await broker.advance(60_000);

    expect([ran(), types()]).toEqual([['a/1', 'a/2'], ['retried']]);
  });

  it.each([
    ['keeps order', { orderBy: () => 1 }, undefined],
    ['is paused', {}, { pause: true }],
  ])('still waits in the process if its handler %s', async (_, options, errorOptions) => {
    const { broker, send } = await startScene(options, retryAfter(5_000, errorOptions), root);
    send('a');
    await broker.advance(1_000);
    expect(broker.queue('jobs').unacked).toBe(1);
  });
});
