import { startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { range } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

const outcomeOf = (publish) =>
  publish.then(
    () => 'confirmed',
    ({ code }) => code,
  );

describeBroker('publishing through an outage', () => {
  const witness = useWitness();
  const proxy = useProxy();

  async function online(options = {}) {
    const queue = uniqueName('jobs');
    const app = await startApp({ url: proxy().url, topology: { queues: [queue] }, ...options });
    const send = (payload, publishOptions?) => outcomeOf(app.publisher.sendToQueue(queue, payload, publishOptions));
    return { queue, send, connection: app.connection };
  }

  async function offline(options = {}) {
    const scene = await online(options);
    proxy().refuse();
    proxy().cut();
    await until(() => scene.connection.status === 'recovering', 'the outage');
    return scene;
  }

  it('holds as many messages as the buffer takes, and sends them in order', async () => {
    const { queue, send, connection } = await offline({ publishBuffer: { maxMessages: 3 } });

    const outcomes = range(4).map((n) => send(n));
    expect(await outcomes[3]).toBe('BUFFER_FULL');
    expect(connection.stats().buffer).toMatchObject({ messages: 3, bytes: 3, maxMessages: 3 });
    proxy().accept();

    expect(await Promise.all(outcomes.slice(0, 3))).toEqual(range(3).map(() => 'confirmed'));
    for (const n of range(3)) expect(JSON.parse((await witness.take(queue)).content)).toBe(n);
  });

  it('bounds the bytes too, and never sends what has passed its deadline or was aborted', async () => {
    const { queue, send } = await offline({ publishBuffer: { maxBytes: 1000 } });
    const caller = new AbortController();

    const outcomes = [{ timeoutMs: 20 }, { signal: caller.signal }, {}].map((options) =>
      send(Buffer.alloc(400), options),
    );
    caller.abort();
    expect(await Promise.all(outcomes)).toEqual(['NOT_SENT', 'NOT_SENT', 'BUFFER_FULL']);
    proxy().accept();

    expect(await send('later')).toBe('confirmed');
    expect(await witness.count(queue)).toBe(1);
  });

  it(`refuses at once with whenOffline: 'fail'`, async () => {
    const { send, connection } = await offline({ publishBuffer: { whenOffline: 'fail' } });

    const outcome = send(1);

    expect(connection.stats()).toMatchObject({ buffer: { messages: 0 }, publishes: { failed: { NOT_SENT: 1 } } });
    expect(await outcome).toBe('NOT_SENT');
  });

  it.each([
    [true, 'confirmed', 2],
    [false, 'OUTCOME_UNKNOWN', 1],
  ])(
    'with resendUnconfirmed: %s, a message whose confirm is lost ends as %s',
    async (resendUnconfirmed, outcome, copies) => {
      const { queue, send } = await online({ resendUnconfirmed });
      await send('opens the sender');
      await witness.take(queue);

      proxy().cutAfter(1, 'toClient');
      expect(await send('a')).toBe(outcome);

      await witness.holds(queue, copies);
      const ids = new Set();
      for (let n = 0; n < copies; n++) ids.add((await witness.take(queue)).properties.messageId);
      expect([...ids]).toEqual([expect.any(String)]);
    },
  );

  it('ends a publish into a silent network at its deadline', async () => {
    const { send } = await online({ shutdownTimeoutMs: 0 });
    await send('opens the sender');

    proxy().silence();

    expect(await send('a', { timeoutMs: 50 })).toBe('OUTCOME_UNKNOWN');
  });
});
