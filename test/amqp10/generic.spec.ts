import { Injectable } from '@nestjs/common';
import { AmqpRpc, type AmqpModuleOptions, type SubscribeOptions } from 'nestjs-amqp-kit';
import { amqp10, type Amqp10Options } from 'nestjs-amqp-kit/amqp10';
import rhea from 'rhea';
import { startApp } from '../support/app.js';
import { alwaysFails, range, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { Listener } from './listener.js';

describe('the generic dialect, against a listener built on rhea', () => {
  let listener: Listener;
  const listeners: Listener[] = [];
  const root = (options?: Amqp10Options, rest: Partial<AmqpModuleOptions> = {}) => ({
    url: listener.url,
    driver: amqp10(options),
    ...rest,
  });
  const failsWith = (code: string, words = '') => ({ code, message: expect.stringContaining(words) });

  beforeEach(async () => {
    listeners.push((listener = new Listener()));
    await listener.start();
    listener.create('jobs');
  });
  afterAll(() => Promise.all(listeners.map((each) => each.close())));

  it('carries messages with their properties, also across many frames, and declares nothing', async () => {
    const jobs = await startJobs({ queue: 'jobs' }, undefined, root({ containerId: 'fleet' }));
    const large = 'x'.repeat(100_000);
    const properties = { type: 'job', correlationId: 'c', priority: 7, headers: { n: 2 ** 40, 'x-opt-tags': ['a'] } };

    await jobs.publisher.sendToQueue('jobs', large, properties);
    await until(() => listener.outcomes.length === 1, 'the settlement');

    expect(jobs.calls).toMatchObject([
      { payload: large, context: { exchange: '', routingKey: 'jobs', redelivered: false, properties } },
    ]);
    expect([listener.outcomes, [...listener.queues.keys()]]).toEqual([['accepted'], ['jobs']]);
    expect(listener.opens.map((open) => open.container_id).sort()).toEqual([
      'fleet',
      expect.stringMatching(/^fleet\./),
    ]);
  });

  it('sends more at once than the credit and the session window allow, in order', async () => {
    const { publisher } = await startApp(root());

    await Promise.all(range(2500).map((n) => publisher.sendToQueue('jobs', n)));

    expect(listener.queues.get('jobs')!.map(({ body }) => Number(body.content))).toEqual(range(2500));
  });

  it('reads what JMS clients send: text, maps and sequences', async () => {
    const jobs = await startJobs({ queue: 'jobs' }, undefined, root());

    for (const body of ['{"id":1}', { id: 2 }, rhea.message.sequence_section([3, 'x'])]) listener.put('jobs', { body });
    await jobs.reaches('handled', 3);

    expect(jobs.calls.map(({ payload }) => payload)).toEqual([{ id: 1 }, { id: 2 }, [3, 'x']]);
  });

  it('retries in place, and then rejects', async () => {
    const jobs = await startJobs({ queue: 'jobs', retry: { delaysMs: [1, 1] } }, alwaysFails, root());

    listener.put('jobs', { body: '1' });
    await until(() => listener.outcomes.length > 0, 'the settlement');

    expect([jobs.calls.length, listener.outcomes]).toEqual([3, ['rejected']]);
    expect(jobs.counts()).toMatchObject({ retried: 2, parked: 1 });
    await expect(jobs.deadLetters.list('jobs')).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  });

  it('rejects unseen a message that the broker has delivered too often', async () => {
    const jobs = await startJobs({ queue: 'jobs' }, undefined, root());

    listener.put('jobs', { body: '1', delivery_count: 11 });
    await until(() => listener.outcomes.length > 0, 'the settlement');

    expect([jobs.calls, listener.outcomes]).toEqual([[], ['rejected']]);
  });

  it('names nodes through the hook, and routes a publish by its subject', async () => {
    listener.create('topic://orders');
    const address = () => ({ address: 'topic://orders', capabilities: ['topic'] });
    const options = { exchange: 'orders', routingKey: 'order.{id}', queue: 'billing' };
    const jobs = await startJobs(options, undefined, root({ address }, { topology: { mode: 'skip' } }));

    await jobs.publisher.publish('orders', 'order.7', 1);
    await jobs.reaches('handled', 1);

    expect(jobs.calls[0].context).toMatchObject({ exchange: 'orders', routingKey: 'order.7', params: { id: '7' } });
    expect([listener.attaches[0].source.capabilities, listener.attaches.at(-1).target.capabilities]).toEqual([
      ['topic'],
      ['topic'],
    ]);
  });

  it(`takes another client's message to a topic as having come through that exchange`, async () => {
    listener.create('orders');
    const address = () => ({ address: 'orders', capabilities: ['topic'] });
    const options = { exchange: 'orders', routingKey: 'order.{id}', queue: 'billing' };
    const jobs = await startJobs(options, undefined, root({ address }, { topology: { mode: 'skip' } }));

    listener.put('orders', { to: 'orders', subject: 'order.7', body: '1' });
    await jobs.reaches('handled', 1);

    expect(jobs.calls[0].context).toMatchObject({ exchange: 'orders', routingKey: 'order.7' });
  });

  it('fails a publish alone, whatever reason the broker gives for refusing its address', async () => {
    listener.refusal = 'amqp:resource-limit-exceeded';
    const { publisher } = await startApp(root());

    const results = await Promise.allSettled(['crowded', 'jobs'].map((queue) => publisher.sendToQueue(queue, 1)));

    expect(results).toMatchObject([{ reason: { code: 'NACKED' } }, { status: 'fulfilled' }]);
    expect(listener.queues.get('jobs')).toHaveLength(1);
  });

  it('answers requests at a dynamic address, which the hook never sees', async () => {
    @Injectable()
    class Quotes {
      @AmqpRpc({ queue: 'quotes' })
      quote(n: number) {
        return n * 2;
      }
    }
    listener.create('queue://quotes');
    const { rpc } = await startApp(root({ address: ({ name }) => `queue://${name}` }), { providers: [Quotes] });

    expect(await Promise.all([1, 2].map((n) => rpc.request('', 'quotes', n)))).toEqual([2, 4]);
    await expect(rpc.request('', 'missing', 1)).rejects.toMatchObject({ code: 'UNROUTABLE' });
  });

  it('fails a publish to a missing address alone, and keeps only so many links', async () => {
    const names = range(100).map((n) => `queue-${n}`);
    listener.create(...names);
    const { publisher } = await startApp(root());

    const results = await Promise.allSettled([
      publisher.sendToQueue('missing', 1),
      publisher.publish('missing', 'key', 1),
      publisher.sendToQueue('jobs', 1),
    ]);
    for (const name of [...names, names[0], names[99]]) await publisher.sendToQueue(name, 1);

    expect(results).toMatchObject([
      { reason: { code: 'UNROUTABLE' } },
      { reason: { code: 'NOT_FOUND' } },
      { status: 'fulfilled' },
    ]);
    expect(
      [names[0], names[99]].map((name) => listener.attaches.filter(({ target }) => target.address === name).length),
    ).toEqual([2, 1]);
  });

  it('asks for a selector, no-local and a durable subscription, which it leaves in place', async () => {
    const sources = { jobs: { selector: "region = 'eu'", noLocal: true, durableSubscription: 'billing' } };
    const jobs = await startJobs({ queue: 'jobs' }, undefined, root({ containerId: 'fleet', sources }));

    await jobs.app.close();

    const [{ name, source }] = listener.attaches;
    const filters = Object.values<any>(source.filter).map(({ descriptor, value }) => [
      rhea.types.unwrap(descriptor),
      value,
    ]);
    expect([name, source.durable, source.expiry_policy, listener.detaches[0].closed]).toEqual([
      'billing',
      2,
      'never',
      false,
    ]);
    expect(filters).toEqual([
      [0x468c00000004, "region = 'eu'"],
      [0x468c00000003, []],
    ]);
  });

  it.each([
    [{ selector: 'a = 1' }, 'jms-selector'],
    [{ noLocal: true }, 'no-local'],
    [{ durableSubscription: 'billing' }, 'durable'],
  ])('fails at boot, having taken nothing, when the broker ignores %j', async (jobs, words) => {
    listener.obliging = false;
    listener.put('jobs', { body: '1' });

    await expect(
      startJobs({ queue: 'jobs' }, undefined, root({ containerId: 'fleet', sources: { jobs } })),
    ).rejects.toMatchObject(failsWith('UNSUPPORTED', words));
    expect(listener.queues.get('jobs')).toHaveLength(1);
  });

  it.each<[SubscribeOptions, string, string]>([
    [{ queue: 'jobs', exchange: 'orders' }, 'UNSUPPORTED', 'topology.mode'],
    [{ queue: { name: 'jobs', messageTtlMs: 1000 } }, 'UNSUPPORTED', 'topology.mode'],
    [{ queue: { temporary: true } }, 'UNSUPPORTED', 'topology'],
    [{ queue: 'jobs', deadLetter: true }, 'UNSUPPORTED', 'dead queues'],
    [{ queue: 'jobs', retry: { inPlace: false } }, 'UNSUPPORTED', 'dead queues'],
    [{ queue: 'jobs', priority: 1 }, 'UNSUPPORTED', 'priorities'],
    [{ queue: 'missing' }, 'NOT_FOUND', 'no node missing'],
  ])('fails at boot on %j', async (options, code, words) => {
    await expect(startJobs(options, undefined, root({}, { startup: { timeoutMs: 600_000 } }))).rejects.toMatchObject(
      failsWith(code, words),
    );
  });

  it('fails at boot on a shared subscription or scheduled delivery, which the broker does not offer', async () => {
    const shared = root({ sources: { jobs: { shared: true } } });

    await expect(startJobs({ queue: 'jobs' }, undefined, shared)).rejects.toMatchObject(
      failsWith('UNSUPPORTED', 'shared'),
    );
    await expect(startApp(root({}, { delays: { scheduler: 'broker' } }))).rejects.toMatchObject(
      failsWith('UNSUPPORTED', 'no scheduled delivery'),
    );
  });

  it('keeps appId in group-id, both ways', async () => {
    await (await startApp(root())).publisher.sendToQueue('jobs', 1, { appId: 'fleet' });
    expect(listener.queues.get('jobs')![0].group_id).toBe('fleet');
    listener.put('jobs', { body: '2', group_id: 'earlier' });

    const jobs = await startJobs({ queue: 'jobs' }, undefined, root());
    await jobs.reaches('handled', 2);

    expect(jobs.calls.map(({ context }) => context.properties.appId)).toEqual(['fleet', 'earlier']);
  });

  it('consumes and publishes again after a cut', async () => {
    const jobs = await startJobs({ queue: 'jobs' }, undefined, root());
    await jobs.publisher.sendToQueue('jobs', 1);
    await jobs.reaches('handled', 1);

    listener.cut();
    await jobs.publisher.sendToQueue('jobs', 2);
    await jobs.reaches('handled', 2);

    expect(jobs.connection.stats().reconnects).toBeGreaterThan(0);
  });

  it('logs in anonymously, and is refused a wrong password or a mechanism that is not offered', async () => {
    await startApp(root({}, { mechanism: 'ANONYMOUS' }));

    await expect(startApp(root({}, { password: 'wrong' }))).rejects.toMatchObject({ code: 'AUTH_FAILED' });
    await expect(startApp(root({}, { mechanism: 'EXTERNAL' }))).rejects.toMatchObject(
      failsWith('AUTH_FAILED', 'it offers'),
    );
  });

  it('checks its own options', () => {
    expect(() => amqp10({ dialekt: 'generic' } as any)).toThrow('did you mean dialect?');
    expect(() => amqp10({ sources: { jobs: { durableSubscription: 's' } } })).toThrow('needs containerId');
    expect(() => amqp10({ sources: { jobs: { shared: true, noLocal: true } } })).toThrow(`can't have noLocal`);
    expect(() => amqp10({ cbs: { audiences: [] } })).toThrow('cbs.audiences is empty');
  });
});
