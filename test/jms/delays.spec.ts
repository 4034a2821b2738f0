import { startClassic } from '../../scripts/java/classic.mjs';
import { startApp } from '../support/app.js';
import { uniqueName } from '../support/broker.js';
import { startJobs } from '../support/handlers.js';
import { broker, itOnClassic } from './broker.js';

const delays = { scheduler: 'broker', maxMs: 60_000 } as const;

describe(`delays by the scheduler of ${broker.title}`, () => {
  it('bring messages in the order in which they are due, never early, and as they were published', async () => {
    const exchange = uniqueName('reminders');
    const earlyMs: number[] = [];
    const options = { exchange, queue: { temporary: true } };
    const jobs = await startJobs(options, (dueAt) => void earlyMs.push(dueAt - Date.now()), { delays });
    const times = [1_500, 700, -5].map((ms) => Date.now() + ms);
    const properties = { type: 'reminder', correlationId: 'c', headers: { n: 1 } };

    for (const at of times)
      await jobs.publisher.publish(exchange, 'due', at, { ...properties, deliverAt: new Date(at) });
    await jobs.reaches('handled', 3);

    expect(jobs.calls.map(({ payload }) => payload)).toEqual(times.reverse());
    expect(Math.max(...earlyMs)).toBeLessThanOrEqual(0);
    for (const { context } of jobs.calls) {
      expect([context.exchange, context.routingKey, context.headers]).toEqual([exchange, 'due', { n: 1 }]);
      expect(context.properties).toMatchObject(properties);
    }
  });

  it('hold a message while no app runs, past an expiration that is shorter than its delay', async () => {
    const queue = uniqueName('jobs');
    const sender = await startApp({ delays });
    await sender.publisher.sendToQueue(queue, 1, { delayMs: 2_500, expiration: '2000' });
    await sender.app.close();

    await (await startJobs({ queue })).reaches('handled', 1);
  });

  it(`delay a message again that its handler sends on with the same headers`, async () => {
    const queue = uniqueName('jobs');
    const times: number[] = [];
    const again = (n, { headers }) =>
      times.push(Date.now()) === 1 && jobs.publisher.sendToQueue(queue, n, { headers, delayMs: 600 });
    const jobs = await startJobs({ queue }, again, { delays });

    await jobs.publisher.sendToQueue(queue, 1, { delayMs: 50 });
    await jobs.reaches('handled', 2);

    expect(times[1] - times[0]).toBeGreaterThanOrEqual(600);
  });

  it('are refused past maxMs', async () => {
    const { publisher } = await startApp({ delays });

    await expect(publisher.sendToQueue('jobs', 1, { delayMs: 60_001 })).rejects.toMatchObject({
      code: 'INVALID_MESSAGE',
    });
  });

  itOnClassic(
    'fail the boot while the scheduler is off, though the broker claims to have one',
    async () => {
      const plain = await startClassic({ scheduler: false });
      try {
        await expect(startApp({ url: plain.url, delays })).rejects.toMatchObject({
          code: 'UNSUPPORTED',
          message: expect.stringContaining('schedulerSupport'),
        });
      } finally {
        await plain.close();
      }
    },
    120_000,
  );
});
