/** A scenario for each row of the table in docs/brokers.md. It resolves only if the feature was seen to work. */
import { Injectable } from '@nestjs/common';
import { AmqpRpc, type AmqpModuleOptions, type SubscribeOptions } from 'nestjs-amqp-kit';
import type { Amqp10Options } from 'nestjs-amqp-kit/amqp10';
import { cleanedUp, retryDelays, uniqueName } from '../support/broker.js';
import { alwaysFails, jobsProvider, range } from '../support/handlers.js';
import { until } from '../support/wait.js';
import type { startApp } from '../support/app.js';

export type Boot = (
  providers: any[],
  root?: Partial<AmqpModuleOptions>,
  driver?: Amqp10Options,
) => ReturnType<typeof startApp>;

const DELAY_MS = 300;

/** A handler that records its payloads. */
function recorder(options: SubscribeOptions) {
  const got: unknown[] = [];
  const provider = jobsProvider({ retry: false, deadLetter: false, ...options }, (payload) => void got.push(payload));
  return { got, provider, gets: (count: number) => until(() => got.length >= count && got, `${count} messages`) };
}

async function delayed(boot: Boot, delays: AmqpModuleOptions['delays']): Promise<void> {
  const queue = uniqueName('jobs');
  const jobs = recorder({ queue });
  const { publisher } = await boot([jobs.provider], { delays, sideQueues: { type: 'classic' } });
  const dueAt = Date.now() + DELAY_MS;
  await publisher.sendToQueue(queue, 'later', { delayMs: DELAY_MS });
  expect(await jobs.gets(1)).toEqual(['later']);
  expect(Date.now()).toBeGreaterThanOrEqual(dueAt);
}

export const FEATURES: Record<string, (boot: Boot) => Promise<void>> = {
  async 'A queue that keeps messages until a handler comes'(boot) {
    const queue = uniqueName('jobs');
    await (await boot([], { topology: { queues: [queue] } })).publisher.sendToQueue(queue, 1);
    const jobs = recorder({ queue });
    await boot([jobs.provider]);
    expect(await jobs.gets(1)).toEqual([1]);
  },

  async 'A queue on an exchange, which collects while the app is down'(boot) {
    const exchange = uniqueName('orders');
    const jobs = recorder({ exchange, routingKey: 'order.*', queue: uniqueName('billing') });
    await (await boot([jobs.provider])).app.close();
    const { publisher } = await boot([]);
    await publisher.publish(exchange, 'other', 0, { mandatory: false });
    await publisher.publish(exchange, 'order.7', 7);
    await boot([jobs.provider]);
    expect(await jobs.gets(1)).toEqual([7]);
  },

  async 'Replicas that share such a queue'(boot) {
    const options = { exchange: uniqueName('orders'), queue: uniqueName('billing') };
    const [one, two] = [recorder(options), recorder(options)];
    await boot([one.provider]);
    const { publisher } = await boot([two.provider]);
    for (const n of range(10)) await publisher.publish(options.exchange, 'key', n);
    await until(() => one.got.length + two.got.length >= 10, 'all messages');
    expect([[...one.got, ...two.got].sort(), one.got.length > 0, two.got.length > 0]).toEqual([range(10), true, true]);
  },

  async 'A temporary queue on an exchange, for each replica'(boot) {
    const options = { exchange: uniqueName('news'), queue: { temporary: true } };
    const [one, two] = [recorder(options), recorder(options)];
    await boot([one.provider]);
    await (await boot([two.provider])).publisher.publish(options.exchange, 'key', 1);
    expect([await one.gets(1), await two.gets(1)]).toEqual([[1], [1]]);
  },

  async 'One queue on several exchanges'(boot) {
    const [exchange, other, queue] = [uniqueName('a'), uniqueName('b'), uniqueName('jobs')];
    const jobs = recorder({ queue });
    const bindings = [exchange, other].map((one) => ({ exchange: one, queue }));
    const { publisher } = await boot([jobs.provider], { topology: { bindings } });
    await publisher.publish(exchange, 'key', 1);
    await publisher.publish(other, 'key', 2);
    expect(await jobs.gets(2)).toEqual([1, 2]);
  },

  async 'Queue settings, such as `maxLength`'(boot) {
    const queue = { name: uniqueName('jobs'), maxLength: 1, overflow: 'reject-publish' } as const;
    const { publisher } = await boot([], { topology: { queues: [queue] } });
    await publisher.sendToQueue(queue.name, 1);
    await expect(publisher.sendToQueue(queue.name, 2)).rejects.toMatchObject({ code: 'NACKED' });
  },

  async 'Retries that wait in the process'(boot) {
    const queue = uniqueName('jobs');
    const attempts: number[] = [];
    const options = { queue, deadLetter: false, retry: { delaysMs: [1, 1], inPlace: true } };
    const provider = jobsProvider(options, (_, { attempt }) => attempts.push(attempt) < 3 && alwaysFails());
    await (await boot([provider])).publisher.sendToQueue(queue, 1);
    await until(() => attempts.length === 3, 'the third attempt');
    expect(attempts).toEqual([1, 2, 3]);
  },

  async 'Retry queues, dead queues and `AmqpDeadLetters`'(boot) {
    const queue = uniqueName('jobs');
    const provider = jobsProvider({ queue, deadLetter: true, retry: { delaysMs: retryDelays(20) } }, alwaysFails);
    const { publisher, deadLetters } = await boot([provider], { sideQueues: { type: 'classic' } });
    await publisher.sendToQueue(queue, 1);
    expect(await until(async () => (await deadLetters.list(queue))[0], 'a dead letter')).toMatchObject({ attempts: 2 });
  },

  async RPC(boot) {
    const queue = uniqueName('quotes');
    @Injectable()
    class Quotes {
      @AmqpRpc({ queue })
      quote(n: number) {
        return n * 2;
      }
    }
    const { rpc } = await boot([Quotes]);
    expect(await Promise.all([1, 2].map((n) => rpc.request('', queue, n)))).toEqual([2, 4]);
  },

  '`delays: { name }`'(boot) {
    const name = uniqueName('delays');
    cleanedUp(`${name}.due`);
    retryDelays(250);
    return delayed(boot, { name, maxMs: DELAY_MS });
  },

  "`delays: { scheduler: 'broker' }`": (boot) => delayed(boot, { scheduler: 'broker' }),

  async Selectors(boot) {
    const queue = uniqueName('jobs');
    const jobs = recorder({ queue });
    const { publisher } = await boot([jobs.provider], {}, { sources: { [queue]: { selector: "region = 'eu'" } } });
    for (const region of ['us', 'eu']) await publisher.sendToQueue(queue, region, { headers: { region } });
    expect(await jobs.gets(1)).toEqual(['eu']);
  },

  async '`noLocal`'(boot) {
    const [exchange, queue] = [uniqueName('news'), uniqueName('cache')];
    const jobs = recorder({ exchange, queue });
    const own = await boot([jobs.provider], {}, { containerId: queue, sources: { [queue]: { noLocal: true } } });
    await own.publisher.publish(exchange, 'key', 'own');
    await (await boot([])).publisher.publish(exchange, 'key', 'foreign');
    expect(await jobs.gets(1)).toEqual(['foreign']);
  },

  async "A consumer's `priority`"(boot) {
    const queue = uniqueName('jobs');
    const [low, high] = [recorder({ queue }), recorder({ queue, priority: 5 })];
    await boot([low.provider]);
    const { publisher } = await boot([high.provider]);
    for (const n of range(4)) await publisher.sendToQueue(queue, n);
    await until(() => low.got.length + high.got.length === 4, 'all messages');
    expect(high.got).toEqual(range(4));
  },

  async "A consumer's `exclusive`"(boot) {
    const queue = uniqueName('jobs');
    await boot([recorder({ queue, exclusive: true }).provider]);
    const second = boot([recorder({ queue }).provider], { startup: { timeoutMs: 500 } });
    await expect(second).rejects.toThrow('exclusive use');
  },

  async Streams(boot) {
    const name = uniqueName('events');
    const got: unknown[] = [];
    const provider = jobsProvider({ queue: { name, type: 'stream' }, stream: { from: 'first' } }, (n) => got.push(n));
    await (await boot([provider])).publisher.sendToQueue(name, 1);
    expect(await until(() => got.length > 0 && got, 'the message')).toEqual([1]);
  },
};
