/** Only `setInterval` is faked, so a test says when a second has passed for the connections, and all else is real. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import { proxyTo } from '../stream/scene.js';
import { NO_RETRIES } from '../support/app.js';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { everyDriver } from '../support/drivers.js';
import type { ProxiedConnection } from '../support/fault-proxy.js';
import { startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useWitness } from '../support/witness.js';

const LARGE = Buffer.alloc(1_000_000);
const REAL = ['Date', 'hrtime', 'nextTick', 'performance', 'queueMicrotask'] as const;

beforeEach(
  () =>
    void jest.useFakeTimers({ doNotFake: [...REAL, 'setImmediate', 'clearImmediate', 'setTimeout', 'clearTimeout'] }),
);
afterEach(() => void jest.useRealTimers());

async function pass(seconds: number): Promise<void> {
  for (let left = seconds; left > 0; left--) {
    jest.advanceTimersByTime(1_000);
    await nextTurn();
  }
}

for (const { name, driver, url } of everyDriver(brokerUrl)) {
  /** With the default, an AMQP 1.0 broker keeps talking by its own clock, which can't be faked. */
  const PINGED = name === 'AMQP 1.0' ? { heartbeatSeconds: 60 } : {};

  describeBroker(`a silent network, over ${name}`, () => {
    const witness = useWitness();

    async function start(root = {}) {
      const proxy = await proxyTo(url);
      const queue = uniqueName('silence');
      const options = { queue: driver.streamsOnly ? ({ name: queue, type: 'stream' } as const) : queue };
      const jobs = await startJobs(options, undefined, { ...NO_RETRIES, url: proxy.url, driver, ...root });
      const send = (payload: unknown) => jobs.publisher.sendToQueue(queue, payload, { timeoutMs: 600_000 });
      await send('first');
      await jobs.reaches('handled', 1);
      async function silence() {
        proxy.silence();
        // Silence is counted from the second in which the app has read the last bytes.
        await witness.exists(queue);
        await pass(1);
      }
      return Object.assign(jobs, {
        proxy,
        silence,
        send,
        readiness: () => jobs.health.check('amqp').amqp,
      });
    }

    /** Only the start of a large message reaches the broker. */
    async function sendSlowly({ proxy, send }: Awaited<ReturnType<typeof start>>) {
      for (const connection of proxy.connections) connection.ration();
      const confirmed = send(LARGE);
      const isWriting = ({ rationedBytes }: ProxiedConnection) => rationedBytes > LARGE.length;
      const publishing = await until(() => proxy.connections.find(isWriting), 'the message to be written');
      const heard = publishing.bytes.toClient;
      for (const connection of proxy.connections) connection.pass(connection === publishing ? 10_000 : Infinity);
      await until(() => publishing.bytes.toClient > heard, 'the answer to the ping ahead of it');
      return { publishing, confirmed };
    }

    it.each([{}, { heartbeatSeconds: 0 }])(
      'is noticed after 15 s with %j, and the publish is sent again',
      async (root) => {
        const app = await start(root);
        await app.silence();
        const confirmed = app.send('second');
        await pass(14);
        expect(app.readiness().status).toBe('up');

        app.proxy.accept();
        await pass(1);
        expect(app.readiness()).toMatchObject({ status: 'down', message: expect.stringContaining('for 15000 ms') });
        app.proxy.connections.slice(0, 2).forEach((connection) => connection.cut());
        await confirmed;
        await until(() => app.calls.some(({ payload }) => payload === 'second'), 'the message');
      },
    );

    it('is noticed on a consuming connection, which is owed nothing', async () => {
      const app = await start();
      await app.silence();
      await pass(15);
      expect(app.readiness().message).toContain('the consuming connection is lost');
    });

    it('is noticed as soon when a large message follows', async () => {
      const app = await start(PINGED);
      await app.silence();
      app.proxy.accept();
      const confirmed = app.send(LARGE);
      await pass(15);
      expect(app.readiness().message).toContain('the publishing connection is lost');
      await confirmed;
    });

    it('is noticed as soon in the middle of a large message, if no new socket gets through', async () => {
      const app = await start(PINGED);
      const { publishing, confirmed } = await sendSlowly(app);
      app.proxy.refuse();
      await pass(7);
      await until(() => app.proxy.refused > 0, 'a new socket');
      await pass(10);
      await until(() => !publishing.open, 'the connection to be dropped');
      app.proxy.accept();
      await confirmed;
    });

    if (!driver.streamsOnly) {
      it('fails a pending request', async () => {
        const app = await start();
        const unserved = uniqueName('unserved');
        await witness.channel.assertQueue(unserved);
        const failure = app.rpc.request('', unserved, 1, { timeoutMs: 600_000 }).catch((error) => error);
        await witness.holds(unserved, 1);
        await app.silence();
        await pass(15);
        expect(await failure).toMatchObject({ code: 'CONNECTION_LOST' });
      });
    }

    it('is not suspected of an idle broker, which is pinged', async () => {
      const app = await start(PINGED);
      for (let round = 0; round < 4; round++) {
        const heard = app.proxy.connections.map(({ bytes }) => bytes.toClient);
        await pass(6);
        await until(() => heard.every((bytes, at) => app.proxy.connections[at].bytes.toClient > bytes), 'the answers');
        // Its confirm comes behind the whole answer.
        await app.send('more');
        await app.reaches('handled', round + 2);
        await pass(1);
      }
      expect([app.connection.status, app.proxy.connections.length]).toEqual(['ready', 2]);
    });

    it('is not suspected of a slow link that takes 48 s for one message', async () => {
      const app = await start(PINGED);
      const { publishing, confirmed } = await sendSlowly(app);
      await pass(48);
      publishing.pass(Infinity);
      await confirmed;
      expect(publishing.open).toBe(true);
    });
  });
}
