import { Injectable } from '@nestjs/common';
import { AmqpRpc, type AmqpContext } from 'nestjs-amqp-kit';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { amqpError, thrownBy } from '../conformance/scene.js';
import { startApp } from '../support/app.js';
import { alwaysFails, latch, range } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { on, stage } from './stage.js';

const later = (ms = 20) => new Promise((resolve) => setTimeout(resolve, ms));

@Injectable()
class Doubler {
  @AmqpRpc({ queue: 'double' })
  double(value: number) {
    return value * 2;
  }
}

describe('published()', () => {
  it('lists what the app sent, decoded, with its outcome, and filters it', async () => {
    const { broker, publisher } = await stage({ exchange: 'orders', routingKey: 'order.*' });
    await publisher.publish('orders', 'order.made', { id: 1 }, { headers: { tenant: 'a' } });
    await publisher.publish('orders', 'other', 'text', { mandatory: false });
    await publisher.sendToQueue('jobs', Buffer.of(1));

    expect(broker.published()).toMatchObject([
      {
        exchange: 'orders',
        routingKey: 'order.made',
        payload: { id: 1 },
        headers: { tenant: 'a' },
        outcome: 'confirmed',
      },
      { payload: 'text', outcome: 'unroutable' },
      { exchange: '', routingKey: 'jobs', payload: Buffer.of(1) },
    ]);
    expect(broker.published({ exchange: 'orders' })).toHaveLength(2);
    expect(broker.published({ routingKey: 'order.#' })).toHaveLength(1);
    broker.clearPublished();
    expect(broker.published()).toEqual([]);
  });

  it("leaves out the probe, the copies, a replay and the test's own messages", async () => {
    const { broker, deadLetters, calls } = await stage({}, alwaysFails);
    broker.sendToQueue('jobs', 1);
    await broker.advance(71_000);

    expect(await deadLetters.replay('jobs')).toBe(1);
    await broker.idle();

    expect(calls).toHaveLength(5);
    expect(broker.published()).toEqual([]);
  });

  it('has requests and no replies', async () => {
    const broker = new InMemoryBroker();
    const { rpc } = await startApp(on(broker), { providers: [Doubler] });

    expect(await rpc.request('', 'double', 21)).toBe(42);

    expect(broker.published().map(({ payload }) => payload)).toEqual([21]);
  });

  it("goes by the app's codecs both ways, and gives the bytes of what none decodes", async () => {
    const codecs = {
      'text/csv': { encode: (row: any) => row.join(), decode: (body: Buffer) => String(body).split(',') },
    };
    const { broker, publisher, handled } = await stage({}, undefined, { codecs });
    broker.sendToQueue('jobs', ['a', 'b'], { contentType: 'text/csv' });
    await publisher.sendToQueue('jobs', ['c', 'd'], { contentType: 'text/csv' });
    await publisher.sendToQueue('jobs', Buffer.from('{'), { contentType: 'application/json' });
    await broker.idle();

    expect(handled()[0]).toEqual(['a', 'b']);
    expect(broker.published().map(({ payload }) => payload)).toEqual([['c', 'd'], Buffer.from('{')]);
  });

  it('is bounded, and says so once it has dropped entries', async () => {
    const { broker, publisher } = await stage({}, undefined, { broker: new InMemoryBroker({ maxPublished: 2 }) });
    for (const id of range(5)) await publisher.sendToQueue('jobs', id);

    expect(() => broker.published()).toThrow('has dropped the oldest 3');
    expect(broker.published({ partial: true }).map(({ payload }) => payload)).toEqual([3, 4]);
  });

  it('shares no bytes with the publisher, the handler or the test', async () => {
    const { broker, publisher } = await stage({}, (body) => body.fill(2));
    const body = Buffer.of(1);
    await publisher.sendToQueue('jobs', body);
    await broker.idle();

    body.fill(3);
    broker.published()[0].body.fill(4);

    expect(broker.published()[0].body).toEqual(Buffer.of(1));
  });
});

describe('bad input from a test', () => {
  it('gets an error that names it', async () => {
    const { broker } = await stage({ exchange: 'orders', routingKey: 'a' });

    expect(thrownBy(() => broker.publish('order', 'a', 1))).toEqual(amqpError('NOT_FOUND'));
    expect(thrownBy(() => broker.publish('orders', 'b', 1))).toEqual(amqpError('UNROUTABLE'));
    expect(() => broker.sendToQueue('jobs', 1, { headers: { ratio: NaN } })).toThrow('headers.ratio');
    expect(() => broker.sendToQueue('jobs', 1, { header: {} } as any)).toThrow('did you mean headers?');
    expect(() => broker.queue('job')).toThrow('did you mean jobs?');
    expect(() => broker.published({ key: 'a' } as any)).toThrow('key is not an option');
    expect(() => broker.nackNext(0)).toThrow('nackNext()');
    expect(() => new InMemoryBroker({ maxPublished: -1 })).toThrow('maxPublished');
    await expect(broker.advance(-1)).rejects.toEqual(amqpError('CONFIG_INVALID'));
  });
});

describe('idle()', () => {
  it('waits for a chain of handlers across apps, and for publishes that nobody awaits', async () => {
    const last = await stage({ queue: 'last' }, () => later());
    const { broker } = last;
    const first = await stage({}, (id) => later().then(() => void first.publisher.sendToQueue('last', id + 1)), {
      broker,
    });

    broker.sendToQueue('jobs', 1);
    await broker.idle();

    expect([last.handled(), last.counts().handled]).toEqual([[2], 1]);
  });

  it('finds the acks of answered requests sent', async () => {
    const broker = new InMemoryBroker({ realTime: false });
    const { rpc } = await startApp(on(broker), { providers: [Doubler] });
    await rpc.request('', 'double', 1);

    await broker.idle();

    expect(broker.queue('double')).toEqual({ messages: [], unacked: 0, consumers: 1 });
  });

  it('does not wait for a paused backlog', async () => {
    const { broker, connection, waiting, handled } = await stage();
    await connection.subscription('Jobs.run').pause();
    broker.sendToQueue('jobs', 1);

    await broker.idle();
    expect(waiting('jobs')).toEqual([1]);

    void connection.subscription('Jobs.run').resume();
    await broker.idle();
    expect(handled()).toEqual([1]);
  });

  it('does not wait for a manual ack, but for a handler that goes on after one', async () => {
    const finished: number[] = [];
    const { broker, calls } = await stage({ ack: 'manual' }, async (id, context: AmqpContext) => {
      if (id === 1) context.ack();
      await later(id * 30);
      finished.push(id);
    });
    for (const id of range(2)) broker.sendToQueue('jobs', id);

    await broker.idle();

    expect([finished, broker.queue('jobs').unacked]).toEqual([[0, 1], 1]);
    // Or the drain would wait for it until its deadline.
    calls[0].context.ack();
  });

  it('names what is still busy at its deadline, also after its subscription was cancelled', async () => {
    const { open, opened } = latch();
    const { broker, connection, reaches } = await stage({}, () => opened);
    broker.sendToQueue('jobs', 1);
    await reaches('inFlight', 1);
    await connection.subscription('Jobs.run').cancel();

    await expect(broker.idle({ timeoutMs: 20 })).rejects.toThrow(
      'gave up after 20 ms: Jobs.run is running on 1 message',
    );

    open();
    await broker.idle();
  });

  it('gives up on messages that go round for ever', async () => {
    const jobs = await stage({}, () => jobs.publisher.sendToQueue('jobs', 1));
    jobs.broker.sendToQueue('jobs', 1);

    await expect(jobs.broker.idle({ timeoutMs: 50 })).rejects.toThrow('messages keep moving');
  });
});

describe('advance()', () => {
  it.each([
    ['through retry queues', {}],
    ['in place', { retry: { inPlace: true } }],
  ])('runs each retry %s at its time', async (_how, options) => {
    const { broker, calls, waiting } = await stage(options, alwaysFails);
    broker.sendToQueue('jobs', 1);
    const attempts: number[] = [];

    for (const ms of [999, 1, 9_999, 1, 59_999, 1]) {
      await broker.advance(ms);
      attempts.push(calls.length);
    }

    expect(attempts).toEqual([1, 2, 2, 3, 3, 4]);
    expect(waiting('jobs.dead')).toEqual([1]);
  });

  it('runs the whole chain in one call, however long the handler takes', async () => {
    const { broker } = await stage({}, () => later().then(alwaysFails), { broker: new InMemoryBroker() });
    broker.sendToQueue('jobs', 1);

    await broker.advance(71_000);

    expect(broker.queue('jobs.dead').messages).toMatchObject([{ payload: 1, headers: { 'amqp-kit-attempt': 4 } }]);
  });

  it('ends the wait of a partial batch, and adds up calls that overlap', async () => {
    const { broker, handled } = await stage({ batch: { size: 10, waitMs: 30_000 } });
    for (const id of range(3)) broker.sendToQueue('jobs', id);
    await broker.idle();
    expect(handled()).toEqual([]);

    await Promise.all([broker.advance(15_000), broker.advance(15_000)]);

    expect(handled()).toEqual([[0, 1, 2]]);
  });

  it('expires messages only at the head, and queues that are not in use', async () => {
    const queues = [{ name: 'slow' }, { name: 'unused', expiresMs: 5_000 }];
    const { broker, waiting } = await stage({ queue: { name: 'jobs', expiresMs: 1 } }, undefined, {
      topology: { queues },
    });
    for (const ms of [2_000, 1_000, 9_000]) broker.sendToQueue('slow', ms, { expiration: `${ms}` });

    await broker.advance(1_999);
    expect(waiting('slow')).toEqual([2_000, 1_000, 9_000]);
    await broker.advance(3_000);
    expect([waiting('slow'), broker.queueNames.sort()]).toEqual([[9_000], ['jobs', 'slow', 'unused']]);
    await broker.advance(1);
    expect(broker.queueNames.sort()).toEqual(['jobs', 'slow']);
  });

  it('is not needed in real time', async () => {
    const options = { retry: { delaysMs: [10, 20] }, batch: { size: 5, waitMs: 10 } };
    const { broker, reaches, calls } = await stage(options, alwaysFails, { broker: new InMemoryBroker() });

    broker.sendToQueue('jobs', 1);

    await reaches('parked', 1);
    expect(calls).toHaveLength(3);
  });
});

describe('faults', () => {
  it('disconnect() takes back what is unacked, and idle() waits for the recovery', async () => {
    const { open, opened } = latch();
    const { broker, calls, connection, reaches } = await stage({}, () => opened);
    broker.sendToQueue('jobs', 1);
    await reaches('inFlight', 1);

    broker.disconnect();
    open();
    await broker.idle();

    expect(calls.map(({ context }) => context.redelivered)).toEqual([false, true]);
    expect(connection.stats()).toMatchObject({ status: 'ready', reconnects: 2 });
  });

  it('disconnect() can pick one app, whose standby then takes over', async () => {
    const queue = { name: 'jobs', singleActiveConsumer: true };
    const active = await stage({ queue }, undefined, { connectionName: 'active' });
    const { broker } = active;
    const standby = await stage({ queue }, undefined, { broker });
    for (const id of range(2)) broker.sendToQueue('jobs', id);
    await broker.idle();

    broker.disconnect('active');
    await broker.idle();
    for (const id of [2, 3]) broker.sendToQueue('jobs', id);
    await broker.idle();

    expect([active.handled(), standby.handled()]).toEqual([
      [0, 1],
      [2, 3],
    ]);
    expect(standby.connection.stats().reconnects).toBe(0);
  });

  it('an outage holds publishes until connections are accepted again', async () => {
    const { broker, publisher, connection, handled } = await stage();
    broker.refuseConnections();
    broker.disconnect();
    void publisher.sendToQueue('jobs', 1);
    await broker.idle();
    expect([connection.status, handled()]).toEqual(['recovering', []]);

    broker.acceptConnections();
    await broker.idle();

    expect([connection.status, handled()]).toEqual(['ready', [1]]);
  });

  it('block() holds publishes, and consuming goes on', async () => {
    const { broker, publisher, connection, handled } = await stage();
    broker.block();
    void publisher.sendToQueue('jobs', 'held');
    broker.sendToQueue('jobs', 'other');
    await broker.idle();
    expect([connection.status, handled()]).toEqual(['blocked', ['other']]);

    broker.unblock();
    await broker.idle();

    expect([connection.status, handled()]).toEqual(['ready', ['other', 'held']]);
  });

  it('a blocked app can close', async () => {
    const { broker, app } = await stage();
    broker.block();

    await app.close();

    expect(broker.queue('jobs').consumers).toBe(0);
  });

  it('nackNext() fails only as many matching publishes as it was told', async () => {
    const { broker, publisher, handled } = await stage({ exchange: 'orders' });
    broker.nackNext(2, { routingKey: 'bad' });

    const keys = ['good', 'bad', 'bad', 'bad'];
    const results = await Promise.all(
      keys.map((key, id) =>
        publisher.publish('orders', key, id).then(
          () => 'ok',
          ({ code }) => code,
        ),
      ),
    );
    await broker.idle();

    expect([results, handled()]).toEqual([
      ['ok', 'NACKED', 'NACKED', 'ok'],
      [0, 3],
    ]);
    expect(broker.published()[1].outcome).toBe('nacked');
  });
});

describe('queues', () => {
  it('share their messages among consumers in turn', async () => {
    const one = await stage();
    const two = await stage({}, undefined, { broker: one.broker });

    for (const id of range(4)) one.broker.sendToQueue('jobs', id);
    await one.broker.idle();

    expect([one.handled(), two.handled()]).toEqual([
      [0, 2],
      [1, 3],
    ]);
  });

  it('let a higher priority take over as the single active consumer of a quorum queue', async () => {
    const queue = { name: 'jobs', type: 'quorum', singleActiveConsumer: true } as const;
    const low = await stage({ queue });
    const { broker } = low;
    broker.sendToQueue('jobs', 0);
    await broker.idle();
    const high = await stage({ queue, priority: 5 }, undefined, { broker });

    broker.sendToQueue('jobs', 1);
    await broker.idle();

    expect([low.handled(), high.handled()]).toEqual([[0], [1]]);
  });

  it('keep a dead letter that no queue takes, if they dead-letter at least once', async () => {
    const safe = {
      name: 'delay',
      type: 'quorum',
      messageTtlMs: 1_000,
      overflow: 'reject-publish',
      deadLetterExchange: 'late',
      arguments: { 'x-dead-letter-strategy': 'at-least-once' },
    } as const;
    const { broker } = await stage({}, undefined, { topology: { queues: [safe] } });
    broker.sendToQueue('delay', 1);
    await broker.advance(1_000);
    const late = await stage({ queue: 'late', exchange: 'late' }, undefined, { broker });

    await broker.advance(180_000);

    expect(late.handled()).toEqual([1]);
  });

  it('go with their app if they are temporary or auto-delete', async () => {
    const { broker, app, connection } = await stage({ queue: { temporary: true }, exchange: 'events' });
    await connection.subscribe({ queue: { name: 'passing', autoDelete: true } }, () => undefined);
    expect(broker.queueNames).toHaveLength(2);

    await app.close();

    expect(broker.queueNames).toEqual([]);
  });

  it('nack past maxQueueBytes, where a stream drops its oldest', async () => {
    const topology = { queues: [{ name: 'unread' }, { name: 'log', type: 'stream' as const }] };
    const { broker } = await stage({}, undefined, { topology, broker: new InMemoryBroker({ maxQueueBytes: 25_000 }) });
    const send = (queue: string, id: number) => broker.sendToQueue(queue, Buffer.alloc(10_000, id));
    for (const id of range(2)) send('unread', id);
    for (const id of range(5)) send('log', id);

    expect(thrownBy(() => send('unread', 2))).toEqual(amqpError('NACKED'));
    expect(broker.queue('log').messages.map(({ body }) => body[0])).toEqual([3, 4]);
  });
});

describe('streams', () => {
  const queue = { name: 'log', type: 'stream' } as const;

  it.each([
    [{ from: 'first' }, [0, 1, 2, 3]],
    [{ from: 'last' }, [2, 3]],
    [{ from: 'next' }, [3]],
    [{ from: 1 }, [1, 2, 3]],
    [{ from: '90m' }, [2, 3]],
    [{ from: 'first', filter: 'odd' }, [1, 3]],
  ] as const)('are read with %j, and go on after a disconnect', async (stream, expected) => {
    const { broker } = await stage({}, undefined, { topology: { queues: [queue] } });
    const append = (id: number) =>
      broker.sendToQueue('log', id, { headers: { 'x-stream-filter-value': id % 2 ? 'odd' : 'even' } });
    for (const id of range(3)) {
      append(id);
      await broker.advance(3_600_000);
    }
    const reader = await stage({ queue, stream }, undefined, { broker });
    await broker.idle();

    broker.disconnect();
    append(3);
    await broker.idle();

    expect(reader.calls.map(({ payload, context }) => [payload, context.offset])).toEqual(
      expected.map((id) => [id, BigInt(id)]),
    );
  });
});

describe('under fake timers', () => {
  afterEach(() => jest.useRealTimers());

  it('messages flow, and only advance() moves the broker', async () => {
    jest.useFakeTimers();
    const { broker, publisher, calls, waiting } = await stage({}, alwaysFails);
    await publisher.sendToQueue('jobs', 1);
    await broker.idle();

    await jest.advanceTimersByTimeAsync(71_000);
    await broker.idle();
    expect(calls).toHaveLength(1);

    await broker.advance(71_000);
    expect(waiting('jobs.dead')).toEqual([1]);
    jest.useRealTimers();
  });

  it('idle() says why a reconnect stands still', async () => {
    const { broker } = await stage();
    jest.useFakeTimers();
    broker.disconnect();

    await expect(broker.idle({ timeoutMs: 20 })).rejects.toThrow(/connection is opening.*Fake timers are on/);

    await jest.advanceTimersByTimeAsync(1_000);
    jest.useRealTimers();
  });

  it('a close that stands still is logged', async () => {
    const { app, logs } = await stage();
    const { setTimeout: realTimeout } = globalThis;
    jest.useFakeTimers();

    const closing = app.close();

    while (!logs.some(({ message }) => message.includes('Fake timers are on')))
      await new Promise((go) => realTimeout(go, 20));
    await jest.advanceTimersByTimeAsync(1_000);
    await closing;
    expect(logs.filter(({ level }) => level === 'error')).toHaveLength(1);
  });

  it('that advance by themselves, an app reconnects and closes', async () => {
    jest.useFakeTimers({ advanceTimers: true });
    const { broker, app, connection } = await stage();

    broker.disconnect();
    await until(() => connection.stats().reconnects === 2, 'the reconnects');
    await app.close();

    expect(connection.status).toBe('closed');
  });
});
