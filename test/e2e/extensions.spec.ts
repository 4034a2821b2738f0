import { NO_RETRIES } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { latch, startJobs } from '../support/handlers.js';
import { useWitness } from '../support/witness.js';

let added = [];
jest.mock('../../libs/runtime/middleware/index.js', () => {
  const { createExtensions } = jest.requireActual('../../libs/runtime/middleware/index.js');
  return { createExtensions: (...args) => [...createExtensions(...args), ...added] };
});

describeBroker('an extension', () => {
  const witness = useWitness();

  it('wraps calls in the order of the list, and sends in the opposite order', async () => {
    const [queue, trail] = [uniqueName('extension'), []];
    const step =
      (name, next) =>
      (...args) => (trail.push(name), next(...args));
    added = ['a', 'b'].map((name) => ({
      publish: (next) => step(`send ${name}`, next),
      consume: (_, next) => step(`call ${name}`, next),
    }));
    const app = await startJobs({ queue }, () => trail.push('handler'), NO_RETRIES);
    await app.publisher.sendToQueue(queue, 1);
    await app.reaches('handled', 1);

    expect(trail).toEqual(['send b', 'send a', 'call a', 'call b', 'handler']);
  });

  it('decides the outcome after the handler has returned', async () => {
    const queue = uniqueName('extension');
    const commit = (next) => async (call) => {
      await next(call);
      throw new Error('the commit failed');
    };
    added = [{ consume: (_, next) => commit(next) }];
    const app = await startJobs({ queue }, undefined, NO_RETRIES);
    await app.publisher.sendToQueue(queue, 1);
    await app.reaches('parked', 1);

    expect(app.counts().handled).toBe(0);
    expect(await app.deadLetters.list(queue)).toMatchObject([{ error: 'the commit failed' }]);
  });

  it("pauses for a reason that the user's resume doesn't lift, and the other way round", async () => {
    let flow;
    added = [{ admit: (_, given) => (flow = given) }];
    const app = await startJobs({ queue: uniqueName('extension') }, undefined, NO_RETRIES);
    const subscription = app.connection.subscription('Jobs.run');

    await Promise.all([flow.pause('test'), subscription.pause()]);
    await subscription.resume();
    expect(subscription.state).toBe('paused');
    await subscription.pause();
    flow.resume('test');
    expect(subscription.state).toBe('paused');
    await subscription.resume();
    expect(subscription.state).toBe('consuming');
  });

  it('has its topology declared, can still publish while it drains, and is told of the close', async () => {
    const [own, closed] = [uniqueName('extension'), latch()];
    let sent;
    added = [
      {
        topology: { owner: 'the test', options: { queues: [own] } },
        start: (signal) => signal.addEventListener('abort', closed.open),
        drain: async () => (sent ??= app.publisher.sendToQueue(own, 'last words')),
      },
    ];
    const app = await startJobs({ queue: uniqueName('extension') }, undefined, NO_RETRIES);
    await app.app.close();
    await closed.opened;

    expect(await witness.count(own)).toBe(1);
  });
});
