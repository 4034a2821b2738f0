/** Messages that can't be taken in at all, on a quorum queue, which deletes what comes back 21 times. */
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { MIB } from '../../libs/core/message.js';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeAmqp10, uniqueName } from '../support/broker.js';
import { startJobs } from '../support/handlers.js';
import { useWitness } from '../support/witness.js';

describeAmqp10(`a message that can't be taken in`, () => {
  const witness = useWitness();
  const quorum = (name: string) => ({ queue: { name, type: 'quorum' } }) as const;

  async function expectStopped(jobs, why: string) {
    expect(await jobs.logged('stopped consuming')).toMatchObject({ level: 'error' });
    expect(jobs.counts()).toMatchObject({ state: 'stopped', error: expect.stringContaining(why) });
    expect(jobs.health.check('amqp').amqp.status).toBe('down');
    // A restart would use up another delivery.
    expect(jobs.health.live('amqp').amqp.status).toBe('up');
  }

  it.each([
    ['0-9-1', amqp091],
    ['1.0', amqp10],
  ])('for its size stops the subscription over %s, and waits for a higher limit', async (_, driver) => {
    const queue = uniqueName('jobs');
    // Only over 1.0 do headers span frames.
    const { publisher } = await startApp({ driver: amqp10() });
    const jobs = await startJobs(quorum(queue), undefined, { ...NO_RETRIES, driver: driver() });

    await publisher.sendToQueue(queue, 'big', { headers: { big: 'x'.repeat(MIB) } });
    await expectStopped(jobs, 'limits.maxHeaderBytes');
    await publisher.sendToQueue(queue, 'small');
    await witness.holds(queue, 2);

    const limits = { maxHeaderBytes: 2 * MIB };
    const raised = await startJobs(quorum(queue), undefined, { ...NO_RETRIES, driver: driver(), limits });
    await raised.reaches('handled', 2);
    expect(raised.calls[0].payload).toBe('big');
    expect(raised.calls[0].context.headers['x-delivery-count']).toBe(1);
  });

  it('for a header that RabbitMQ fails to convert to 1.0 stops the subscription until it is resumed', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs(quorum(queue), undefined, { ...NO_RETRIES, driver: amqp10() });
    const price = { '!': 'decimal', value: { places: 2, digits: 1234 } };

    await witness.send('', queue, ['priced'], { headers: { price } });
    await expectStopped(jobs, 'decimal header');
    await witness.send('', queue, ['plain']);
    await witness.holds(queue, 2);

    expect((await witness.take(queue)).properties.headers).toMatchObject({ price, 'x-delivery-count': 1 });
    await jobs.connection.subscription('Jobs.run').resume();
    await jobs.reaches('handled', 1);
  });
});
