import { startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { name, type Scene } from './scene.js';

export function refusalTests(scene: Scene): void {
  it.each([
    ['a transient queue', () => ({ queue: { name: name('transient'), durable: false } }), /Make it durable/],
    [
      'an unknown exchange type',
      () => ({ queue: name('jobs'), exchange: { name: name('odd'), type: 'x-odd' } }),
      /x-odd/,
    ],
  ])('refuse %s without costing other handlers their connection', async (_, options, text) => {
    const jobs = await startJobs({ queue: name('jobs'), retry: false }, undefined, { url: scene.broker.url });

    await expect(jobs.connection.subscribe({ ...options(), retry: false }, () => undefined)).rejects.toMatchObject({
      retryable: false,
      message: expect.stringMatching(text),
    });

    expect(jobs.connection.stats()).toMatchObject({ status: 'ready', reconnects: 0 });
  });

  it('are still found out on a spare connection after a trial that ended on a permission', async () => {
    const jobs = await startJobs(
      { queue: name('jobs'), retry: false },
      undefined,
      await scene.user({ configure: '^jobs' }),
    );
    const transient = (prefix: string) =>
      jobs.connection.subscribe(
        { queue: { name: name(prefix), durable: false }, retry: false, deadLetter: false },
        () => undefined,
      );

    await expect(transient('denied')).rejects.toMatchObject({ code: 'ACCESS_REFUSED' });
    await expect(transient('jobs')).rejects.toThrow('Make it durable');

    expect(jobs.connection.stats()).toMatchObject({ status: 'ready', reconnects: 0 });
  });

  it('close the channel of a handler past the consumer timeout, which alone is opened again', async () => {
    // By default the broker looks once a minute.
    await scene.broker.ctl('eval', 'application:set_env(rabbit, channel_tick_interval, 200).');
    const queue = { name: name('jobs'), arguments: { 'x-consumer-timeout': 300 } };
    const slowOnce = (_, { redelivered, signal }) =>
      redelivered || new Promise((resolve) => signal.addEventListener('abort', resolve));
    const jobs = await startJobs({ queue, retry: false }, slowOnce, { url: scene.broker.url });

    await jobs.publisher.sendToQueue(queue.name, 1);

    await until(() => jobs.calls.length === 2, 'the redelivery');
    await jobs.logged('timed out');
    expect(jobs.connection.stats().reconnects).toBe(0);
  });
}
