import { Injectable } from '@nestjs/common';
import { AmqpRpc, NonRetryableError, RetryAfterError } from 'nestjs-amqp-kit';
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { startApp } from '../support/app.js';
import { brokerUrl, uniqueName } from '../support/broker.js';
import { FaultProxy } from '../support/fault-proxy.js';
import { alwaysFails, latch, range, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { admin, broker, holds, itOnArtemis, itOnClassic } from './broker.js';
import { payloadOf, take } from './peer.js';

/** A queue whose dead letters go to a queue of their own. */
async function queueWithDeadLetters() {
  const [queue, dead] = [uniqueName('jobs'), uniqueName('dead')];
  await admin.createQueue(dead);
  await admin.createQueue(queue, { deadLetters: dead });
  return { queue, dead };
}

describe(`queues on ${broker.title}`, () => {
  it('are apart from the topics of the same name', async () => {
    const name = uniqueName('orders');
    const topic = await startJobs({ exchange: name, queue: { temporary: true } });

    await topic.publisher.publish(name, 'key', 'to the topic');
    await topic.publisher.sendToQueue(name, 'to the queue');
    await topic.publisher.publish(name, 'key', 'last');
    await topic.reaches('handled', 2);

    expect(topic.calls.map(({ payload }) => payload)).toEqual(['to the topic', 'last']);
    await holds(name, 1);
    expect((await take(brokerUrl, name, 1)).map(payloadOf)).toEqual(['to the queue']);
  });

  it(`spread one app's messages over their consumers, unless they have a JMSXGroupID`, async () => {
    const queue = uniqueName('jobs');
    const replicas = [await startJobs({ queue }), await startJobs({ queue })];
    const shares = (kind: string) => replicas.map(({ calls }) => calls.filter((call) => call.payload === kind).length);
    const { publisher } = replicas[0];

    for (let n = 0; n < 6; n++) await publisher.sendToQueue(queue, 'app', { appId: 'fleet' });
    for (let n = 0; n < 6; n++) await publisher.sendToQueue(queue, 'group', { headers: { JMSXGroupID: 'truck-7' } });
    await holds(queue, 0);

    expect([shares('app'), shares('group').sort()]).toEqual([
      [3, 3],
      [0, 6],
    ]);
    const contextOf = (kind) => replicas.flatMap(({ calls }) => calls).find((call) => call.payload === kind)!.context;
    expect([contextOf('app').properties.appId, contextOf('group').headers.JMSXGroupID]).toEqual(['fleet', 'truck-7']);
  });

  it(`give a message that has failed its last retry to the broker's own dead-letter queue`, async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue, retry: { delaysMs: [1, 1] } }, alwaysFails);
    await jobs.publisher.sendToQueue(queue, { id: 7 }, { headers: { test: queue } });
    await jobs.reaches('parked', 1);

    const { deadLetterQueue } = broker;
    const driver = amqp10({ sources: { [deadLetterQueue]: { selector: `test = '${queue}'` } } });
    const dead = await startJobs({ queue: deadLetterQueue }, undefined, { driver });
    await dead.reaches('handled', 1);

    expect([jobs.calls.map(({ context }) => context.attempt), dead.calls[0].payload]).toEqual([[1, 2, 3], { id: 7 }]);
    await holds(queue, 0);
  });

  it('dead-letter at once what no retry can help, and go on', async () => {
    const { queue, dead } = await queueWithDeadLetters();
    const jobs = await startJobs({ queue }, (n) => n === 1 && Promise.reject(new NonRetryableError('no')));

    await jobs.publisher.sendToQueue(queue, Buffer.from('{'), { contentType: 'application/json' });
    for (const n of [1, 2]) await jobs.publisher.sendToQueue(queue, n);
    await jobs.reaches('handled', 1);

    expect((await take(brokerUrl, dead, 2)).map(({ body }) => String(body.content)).sort()).toEqual(['1', '{']);
    await holds(queue, 0);
  });

  it('keep a message that waits for a retry when the app stops', async () => {
    const queue = uniqueName('jobs');
    const first = await startJobs({ queue }, () => Promise.reject(new RetryAfterError(60_000)));
    await first.publisher.sendToQueue(queue, 1);
    await first.reaches('retried', 1);

    await first.app.close();
    const second = await startJobs({ queue });

    await second.reaches('handled', 1);
    await holds(queue, 0);
  });

  it('keep their order through more pauses than the broker allows deliveries, and count none of them', async () => {
    const { queue, dead } = await queueWithDeadLetters();
    let gate = latch();
    const jobs = await startJobs({ queue, orderBy: () => 'one key' }, () => gate.opened);
    const subscription = jobs.connection.subscription('Jobs.run');
    for (const n of range(20)) await jobs.publisher.sendToQueue(queue, n);

    for (const round of range(12)) {
      await until(() => jobs.calls.length > round, 'the next call');
      const [paused, running] = [subscription.pause(), gate];
      gate = latch();
      running.open();
      await paused;
      await subscription.resume();
    }
    gate.open();
    await jobs.reaches('handled', 20);

    expect(jobs.calls.map(({ payload }) => payload)).toEqual(range(20));
    await holds(dead, 0);
  });

  it('dead-letter a message that keeps taking its consumer down', async () => {
    const { queue, dead } = await queueWithDeadLetters();
    const proxy = await FaultProxy.start(brokerUrl);
    await (await startApp()).publisher.sendToQueue(queue, 'poison');
    const crash = (_, { signal }) => new Promise((resolve) => (signal.addEventListener('abort', resolve), proxy.cut()));

    const reconnect = { maxDelayMs: 10, fastDelayMs: 1 };
    const jobs = await startJobs({ queue, maxRedeliveries: 2 }, crash, { url: proxy.url, reconnect });

    expect((await take(brokerUrl, dead, 1)).map(payloadOf)).toEqual(['poison']);
    await jobs.app.close();
    await proxy.close();
  });

  it('carry a failure of an RPC handler, and outlive a caller that has gone', async () => {
    const queue = uniqueName('quotes');
    const gate = latch();
    @Injectable()
    class Quotes {
      @AmqpRpc({ queue })
      async quote(n: number) {
        if (n === 0) await gate.opened;
        return n < 0 ? alwaysFails() : n;
      }
    }
    const server = await startApp({}, { providers: [Quotes] });
    const gone = await startApp({ shutdownTimeoutMs: 1 });
    void gone.rpc.request('', queue, 0).catch(() => undefined);
    await holds(queue, 1);
    await gone.app.close();
    gate.open();

    await expect(server.rpc.request('', queue, -1)).rejects.toMatchObject({ code: 'RPC_REMOTE' });
    expect(await server.rpc.request('', queue, 2)).toBe(2);
    await holds(queue, 0);
  });

  itOnArtemis('fail a publish at its deadline when they are full, and hold up no other queue', async () => {
    const [full, other] = [uniqueName('full'), uniqueName('other')];
    await admin.createQueue(full, { maxLength: 1 });
    await (await startApp()).publisher.sendToQueue(full, 1);
    const { publisher } = await startApp();

    const refused = expect(publisher.sendToQueue(full, 2, { timeoutMs: 500 })).rejects.toMatchObject({
      code: 'OUTCOME_UNKNOWN',
    });
    await publisher.sendToQueue(other, 3);

    await refused;
    await holds(full, 1);
    await admin.deleteQueue(full);
  });

  itOnClassic('drop a rejected message that is not persistent, as the manual warns', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue, retry: false }, alwaysFails);
    const send = (persistent) =>
      jobs.publisher.sendToQueue(queue, persistent, { persistent, headers: { test: queue } });
    await send(false);
    await holds(queue, 0);
    await send(true);

    const driver = amqp10({ sources: { [broker.deadLetterQueue]: { selector: `test = '${queue}'` } } });
    const dead = await startJobs({ queue: broker.deadLetterQueue }, undefined, { driver });
    await dead.reaches('handled', 1);

    expect(dead.calls.map(({ payload }) => payload)).toEqual([true]);
  });
});
