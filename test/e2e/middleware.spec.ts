import { Controller, Injectable, UseGuards } from '@nestjs/common';
import { EventPattern } from '@nestjs/microservices';
import { AmqpRpc, AmqpSubscribe } from 'nestjs-amqp-kit';
import { AsyncLocalStorage } from 'node:async_hooks';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, retryDelays, uniqueName } from '../support/broker.js';
import { alwaysFails, latch, range, startJobs } from '../support/handlers.js';
import { inbox } from '../support/inbox.js';
import { newClient, startServer } from '../support/microservice.js';
import { until } from '../support/wait.js';
import { useWitness } from '../support/witness.js';

describeBroker('middleware', () => {
  const witness = useWitness();

  it("sees each publish and request once, in its caller's context, and no retry copy or reply", async () => {
    const [queue, requests, tenant] = [uniqueName('mw'), uniqueName('mw'), new AsyncLocalStorage()];
    const seen = [];
    const publish = (message) => {
      seen.push([message.routingKey, message.payload]);
      message.headers['x-tenant'] ??= tenant.getStore();
      message.properties.type = 'stamped';
    };
    @Injectable()
    class Handlers {
      @AmqpSubscribe({ queue, retry: { delaysMs: retryDelays(1) } })
      fail() {
        alwaysFails();
      }
      @AmqpRpc({ queue: requests })
      tenantOf(_, { headers }) {
        return headers['x-tenant'];
      }
    }
    const app = await startApp({ ...NO_RETRIES, middleware: [{ publish }] }, { providers: [Handlers] });

    await tenant.run('A', () => app.publisher.sendToQueue(queue, 1));
    expect(await tenant.run('B', () => app.rpc.request('', requests, 2))).toBe('B');

    const { properties } = await witness.take(`${queue}.dead`);
    expect(properties).toMatchObject({ type: 'stamped', headers: { 'x-tenant': 'A' } });
    expect(seen).toEqual([
      [queue, 1],
      [requests, 2],
    ]);
  });

  it.each([
    ['throws', alwaysFails, 'out of stock'],
    ['is async', async () => undefined, 'must be synchronous'],
  ])('fails that publish alone if it %s', async (_, fault, text) => {
    const queue = uniqueName('mw');
    const middleware = [{ publish: ({ payload }) => (payload === 1 ? fault() : undefined) }];
    const { publisher } = await startApp({ middleware, topology: { queues: [queue] } });

    const [first, second] = await Promise.allSettled([1, 2].map((n) => publisher.sendToQueue(queue, n)));

    expect(first.reason).toMatchObject({ code: 'INVALID_MESSAGE', message: expect.stringContaining(text) });
    expect(second.status).toBe('fulfilled');
  });

  it('wraps guards and the handler, the first outermost, and the reply waits for it', async () => {
    const [queue, trail] = [uniqueName('mw'), []];
    const around = (name) => ({
      async consume({ handler, contexts }, next) {
        trail.push(`${name}: ${handler} ${contexts.length}`);
        await next();
        await new Promise(setImmediate);
        trail.push(`${name} ends`);
      },
    });
    @Injectable()
    class Sums {
      @AmqpRpc({ queue })
      @UseGuards({ canActivate: () => trail.push('guard') > 0 })
      double(n: number) {
        return 2 * n;
      }
    }
    const { rpc } = await startApp({ middleware: [around('a'), around('b')] }, { providers: [Sums] });

    expect(await rpc.request('', queue, 2)).toBe(4);
    expect(trail).toEqual(['a: Sums.double 1', 'b: Sums.double 1', 'guard', 'b ends', 'a ends']);
  });

  it("sees a guard's own error, which still parks the message as refused", async () => {
    const [queue, errors] = [uniqueName('mw'), []];
    const consume = (_, next) => next().catch((error) => Promise.reject((errors.push(error), error)));
    @Injectable()
    class Guarded {
      @AmqpSubscribe({ queue })
      @UseGuards({ canActivate: () => false })
      run() {}
    }
    const app = await startApp(
      { sideQueues: { type: 'classic' }, middleware: [{ consume }] },
      { providers: [Guarded] },
    );
    await app.publisher.sendToQueue(queue, 1);
    await witness.holds(`${queue}.dead`, 1);

    expect(errors.map(({ name }) => name)).toEqual(['ForbiddenException']);
    expect(await app.deadLetters.list(queue)).toMatchObject([{ reason: 'refused' }]);
  });

  it.each([
    ['throws after the handler', (_, next) => next().then(alwaysFails), () => undefined],
    ['forgets to await next', (_, next) => void next(), () => new Promise(setImmediate).then(alwaysFails)],
  ])('gets no message acked if it %s', async (_, consume, handle) => {
    const queue = uniqueName('mw');
    const jobs = await startJobs({ queue }, handle, { ...NO_RETRIES, middleware: [{ consume }] });

    await jobs.publisher.sendToQueue(queue, 1);
    await jobs.reaches('parked', 1);

    expect(jobs.counts().handled).toBe(0);
  });

  it('is refused if it has neither method', async () => {
    await expect(startApp({ middleware: [{ handle() {} }] })).rejects.toThrow('middleware[0] must be an object with');
  });
});

describeBroker('propagate', () => {
  const witness = useWitness();
  const root = { ...NO_RETRIES, propagate: ['x-request-id', 'x-tenant'] };
  const ours = ({ properties: { headers = {} } }) => [headers['x-request-id'], headers['x-tenant'], headers['x-other']];

  it('hands the named headers on, unless the handler sets them, also through a client with options of its own', async () => {
    const [queue, out] = [uniqueName('propagate'), uniqueName('propagate')];
    const client = newClient({ queue: out });
    await client.connect();
    const handle = async () => {
      await jobs.publisher.sendToQueue(out, 1, { headers: { 'x-tenant': 'own' } });
      await client.emit('event', 1);
    };
    const jobs = await startJobs({ queue }, handle, root);

    await witness.send('', queue, [1], { headers: { 'x-request-id': 'r1', 'x-tenant': 'A', 'x-other': 'no' } });
    await jobs.reaches('handled', 1);
    await jobs.publisher.sendToQueue(out, 2);

    expect(ours(await witness.take(out))).toEqual(['r1', 'own', undefined]);
    expect(ours(await witness.take(out))).toEqual(['r1', 'A', undefined]);
    expect(ours(await witness.take(out))).toEqual([undefined, undefined, undefined]);
  });

  it('hands on only what all messages of a batch share', async () => {
    const [queue, out] = [uniqueName('propagate'), uniqueName('propagate')];
    const handle = () => jobs.publisher.sendToQueue(out, 1);
    const jobs = await startJobs({ queue, batch: { size: 2, waitMs: 9_000 } }, handle, {
      ...root,
      topology: { queues: [out] },
    });

    for (const id of range(2))
      await witness.send('', queue, [id], { headers: { 'x-request-id': id, 'x-tenant': 'A' } });

    expect(ours(await witness.take(out))).toEqual([undefined, 'A', undefined]);
  });

  it("refuses a header that records one message's past", async () => {
    await expect(startApp({ propagate: ['amqp-kit-attempt'] })).rejects.toMatchObject({ code: 'CONFIG_INVALID' });
  });
});

describeBroker('consume: false', () => {
  const witness = useWitness();

  it('declares and publishes, runs no handler, and is healthy', async () => {
    const [queue, exchange] = [uniqueName('web'), uniqueName('web')];
    const jobs = await startJobs({ queue, exchange }, undefined, { ...NO_RETRIES, consume: false });
    const temporary = await jobs.connection.subscribe({ queue: { temporary: true }, exchange }, () => undefined);

    await jobs.publisher.publish(exchange, 'key', 1);

    expect(await witness.channel.checkQueue(queue)).toMatchObject({ messageCount: 1, consumerCount: 0 });
    expect([jobs.connection.status, jobs.health.check('amqp').amqp.status]).toEqual(['ready', 'up']);
    expect([jobs.counts().state, temporary.state, temporary.queue]).toEqual(['disabled', 'disabled', '']);
    await expect(jobs.connection.subscription('Jobs.run').resume()).rejects.toThrow('consume: false');
  });
});

describeBroker("AmqpServer's flow control", () => {
  it('times an event out, opens its breaker, runs middleware, and closes again', async () => {
    const [queue, seen, up] = [uniqueName('server'), inbox(), latch()];
    @Controller()
    class Events {
      @EventPattern('ping')
      ping() {
        return up.opened;
      }
    }
    const options = {
      queue,
      handlerTimeoutMs: 20,
      breaker: { failures: 1, openMs: 20 },
      rateLimit: { max: 100, perMs: 1_000 },
      consumerTag: 'pinger',
      middleware: [{ consume: (_, next) => next().catch((error) => Promise.reject((seen.add(error.code), error))) }],
    };
    const { counts } = await startServer(options, { controllers: [Events] });

    await newClient({ queue }).emit('ping', 1);
    await seen.received(2);
    expect(counts().breaker).toBe('open');
    up.open();
    await until(() => counts().handled === 1, 'the event');

    expect(counts()).toMatchObject({ breaker: 'closed', parked: 0 });
    expect(new Set(seen.items)).toEqual(new Set(['TIMEOUT']));
  });
});
