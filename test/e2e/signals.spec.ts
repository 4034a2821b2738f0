/** Each wait that a `signal` covers would here go on for minutes without it. */
import { defineMessage } from 'nestjs-amqp-kit';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import type { Driver } from '../../libs/core/driver.js';
import { Runtime } from '../../libs/runtime/index.js';
import { deadQueueSpec } from '../../libs/runtime/message/stored-format.js';
import { afterTest, proxyTo } from '../stream/scene.js';
import { startApp } from '../support/app.js';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { driver } from '../support/driver.js';
import { latch, range } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useWitness } from '../support/witness.js';
import { on } from '../testing/stage.js';

const never = () => new Promise<never>(() => undefined);
const schemaOf = (validate): any => ({ '~standard': { version: 1, vendor: 'test', validate } });
const codeOf = (work: PromiseLike<unknown>) =>
  work.then(
    () => 'no failure',
    (error) => error.code,
  );

describe('the signal of a publish or a request', () => {
  const topology = { exchanges: ['trips'], queues: ['jobs'], bindings: [{ exchange: 'trips', queue: 'jobs' }] };
  const Slow = defineMessage({
    exchange: 'trips',
    routingKey: 'slow',
    schema: schemaOf(never),
    reply: schemaOf(never),
  });

  async function start(root = {}) {
    const broker = new InMemoryBroker();
    const app = await startApp(on(broker, { topology, shutdownTimeoutMs: 1, ...root }));
    await app.publisher.publish('trips', 'first', 0);
    const abort = new AbortController();
    return Object.assign(app, { broker, abort, options: { signal: abort.signal, timeoutMs: 600_000 } });
  }

  const item = (options?: object) => ({ exchange: 'trips', routingKey: 'a', payload: 1, options });

  it.each<[string, (broker: InMemoryBroker) => void]>([
    ['an alarm', (broker) => broker.block()],
    ['an outage', (broker) => (broker.refuseConnections(), broker.disconnect())],
  ])('ends the wait in %s', async (_, fault) => {
    const { broker, publisher, rpc, connection, abort, options } = await start();
    fault(broker);
    await until(() => connection.status !== 'ready', 'the fault');
    const codes = [
      publisher.publish('trips', 'a', 1, options),
      publisher.publishAll([item(options)]),
      rpc.request('trips', 'a', 1, options),
      publisher.publish(Slow, 1, options),
      rpc.request(Slow, 1, options),
    ].map(codeOf);
    abort.abort();
    expect(await Promise.all(codes)).toEqual(Array(5).fill('NOT_SENT'));
    expect(connection.stats()).toMatchObject({ buffer: { messages: 0 }, pendingRequests: 0 });
  });

  it('keeps back every message that shares it, also those that waited behind a schema', async () => {
    const { broker, publisher, abort, options } = await start();
    const codes = [publisher.publish(Slow, 1, options), publisher.publish('trips', 'behind', 2, options)].map(codeOf);
    const other = publisher.publish('trips', 'other', 3);
    abort.abort();
    expect(await Promise.all(codes)).toEqual(['NOT_SENT', 'NOT_SENT']);
    await other;
    expect(broker.published().map(({ routingKey }) => routingKey)).toEqual(['first', 'other']);
  });

  it('ends the wait of publishAll for room in the buffer', async () => {
    const { publisher, abort, options } = await start({ publishBuffer: { maxMessages: 1 } });
    void codeOf(publisher.publish(Slow, 1, { timeoutMs: 600_000 }));
    const bulk = publisher.publishAll([item(options), { contract: Slow, payload: 1, options }, item(options)]);
    abort.abort();
    await expect(bulk).rejects.toMatchObject({ code: 'NOT_SENT', failed: 3 });
  });

  it(`isn't needed for publishAll to fail at once on a full buffer, when offline with whenOffline: 'fail'`, async () => {
    const { broker, publisher } = await start({ publishBuffer: { maxMessages: 1, whenOffline: 'fail' } });
    void codeOf(publisher.publish(Slow, 1, { timeoutMs: 600_000 }));
    broker.refuseConnections();
    broker.disconnect();
    await expect(publisher.publishAll([item({ timeoutMs: 600_000 })])).rejects.toThrow(`whenOffline is 'fail'`);
  });
});

async function runtimeOn(url: string, using: Driver) {
  const quiet = { log() {}, warn() {}, error() {} };
  const runtime = new Runtime({ url, shutdownTimeoutMs: 1, startup: { wait: false } }, using, quiet);
  afterTest(() => runtime.close());
  await runtime.start({ shared: { exchanges: [], queues: [], bindings: [] }, queues: [] });
  return runtime;
}

describeBroker('the signal of a pass over parked messages', () => {
  const witness = useWitness();

  async function start() {
    const queue = uniqueName('work');
    await witness.channel.assertQueue(queue);
    await witness.channel.assertQueue(`${queue}.dead`, { arguments: deadQueueSpec(queue, 'classic').arguments });
    await witness.send('', `${queue}.dead`, range(3));
    const proxy = await proxyTo(brokerUrl);
    const runtime = await runtimeOn(proxy.url, driver);
    await until(() => runtime.supervisor.connection, 'the publishing connection');
    return { queue, proxy, deadLetters: runtime.deadLetters, abort: new AbortController() };
  }

  it('ends the wait for a connection', async () => {
    const { queue, proxy, deadLetters, abort } = await start();
    proxy.refuse();
    const counts = [deadLetters.purge(queue, { signal: abort.signal }), deadLetters.count(queue, abort.signal)];
    await until(() => proxy.refused > 0, 'an attempt to connect');
    abort.abort();
    expect(await Promise.all(counts)).toEqual([0, 0]);
  });

  it('ends the wait for its turn, and the next pass still waits for the first', async () => {
    const { queue, deadLetters, abort } = await start();
    const [began, slow] = [latch(), latch()];
    const first = deadLetters.each(queue, {}, () => (began.open(), slow.opened));
    await began.opened;
    const second = deadLetters.purge(queue, { signal: abort.signal });
    abort.abort();
    expect(await second).toBe(0);
    const third = deadLetters.list(queue);
    await deadLetters.count(queue);
    slow.open();
    expect([await first, (await third).length]).toEqual([3, 3]);
  });

  it('gives up on copies and on reads that the broker leaves unanswered, and loses nothing', async () => {
    const [copying, reading] = [await start(), await start()];
    copying.proxy.connections[0].silence();
    const replay = copying.deadLetters.replay(copying.queue, { signal: copying.abort.signal }, () =>
      copying.abort.abort(),
    );
    const list = reading.deadLetters.each(reading.queue, { signal: reading.abort.signal }, () => {
      reading.proxy.silence();
      setImmediate(() => reading.abort.abort());
    });

    await Promise.all([expect(replay).rejects.toThrow('aborted'), expect(list).rejects.toThrow('aborted')]);
    reading.proxy.cut();
    for (const { queue } of [copying, reading]) await witness.holds(`${queue}.dead`, 3);
  });
});

describeBroker('closing the app', () => {
  it('drops a spare connection that waits for an answer', async () => {
    const proxy = await proxyTo(brokerUrl);
    const runtime = await runtimeOn(proxy.url, amqp091());
    const spare = await runtime.supervisor.publishing.dialSpare();
    await runtime.close();
    expect(spare.open).toBe(false);
  });
});
