import { Injectable, UseGuards, ValidationPipe } from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { Payload } from '@nestjs/microservices';
import {
  AmqpRpc,
  AmqpSubscribe,
  defineMessage,
  NonRetryableError,
  type ContextOf,
  type PayloadOf,
} from 'nestjs-amqp-kit';
import { from, lastValueFrom, tap, toArray } from 'rxjs';
import * as v from 'valibot';
import { z } from 'zod';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { latch, range } from '../support/handlers.js';
import { inbox } from '../support/inbox.js';
import { useObserver } from '../support/observer.js';
import { until } from '../support/wait.js';

const double = (value: number) => value * 2;
const DOUBLING = {
  zod: z.object({ stops: z.array(z.number().transform(double)) }),
  valibot: v.object({ stops: v.array(v.pipe(v.number(), v.transform(double))) }),
  'an asynchronous schema': z.object({ stops: z.array(z.number().transform(async (value) => double(value))) }),
};

const schemaOf = (validate): any => ({ '~standard': { version: 1, vendor: 'test', validate } });
const never = () => new Promise(() => undefined);
const failureOf = (work: PromiseLike<unknown>) =>
  work.then(
    () => 'no failure',
    ({ code, message }) => `${code} ${message}`,
  );

/** A provider whose one method is decorated with `decorators`. */
function provider(run, ...decorators) {
  class Trips {
    run(payload, context) {
      return run(payload, context);
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Trips.prototype, 'run');
  for (const decorate of decorators) decorate(Trips.prototype, 'run', descriptor);
  return Trips;
}

it.each([
  [{ schema: { lat: Number } }, 'schema must be a Standard Schema'],
  [{ reply: 'text' }, 'reply must be a Standard Schema'],
  [{ exchange: '' }, 'exchange must be a name'],
  [{ routingKey: ['a'] }, 'routingKey must be a string'],
  [{ routingKey: 'a.*' }, "no one could publish to 'a.*'"],
  [{ routingKey: '#' }, "no one could publish to '#'"],
  [{ routingKey: 'a.x{id}' }, 'a param must be a whole word'],
  [{ routingKey: '{id}.{id}' }, 'uses one param name twice'],
  [{ exchange: { name: 'e', type: 'direct' }, routingKey: '{id}' }, 'need a topic exchange'],
  [{ queue: 'q' }, 'each handler names its own queue'],
])('defineMessage refuses %j', (wrong: any, problem) => {
  expect(() => defineMessage({ exchange: 'e', routingKey: 'k', schema: z.any(), ...wrong })).toThrow(
    expect.objectContaining({ code: 'CONFIG_INVALID', message: expect.stringContaining(problem) }),
  );
});

describeBroker('contracts', () => {
  const observer = useObserver();

  function define(schema, reply?) {
    const name = uniqueName('contract');
    return { name, Trip: defineMessage({ exchange: name, routingKey: 'trip.{id}', schema, reply }) as any };
  }
  const seven = { params: { id: '7' } };

  describe('publishing', () => {
    async function boot(schema, options = {}) {
      const { name, Trip } = define(schema);
      const app = await startApp({ topology: { bindings: [{ exchange: name, queue: name }] }, ...options });
      const bodies = async (count: number) => {
        const taken = [];
        while (taken.length < count) taken.push(JSON.parse((await observer.take(name)).content.toString()));
        return taken;
      };
      const publish = (payload, more = {}) => app.publisher.publish(Trip, payload, { ...seven, ...more });
      return Object.assign(app, { name, Trip, bodies, publish });
    }

    it('refuses a bad payload or param, says why, and sends nothing', async () => {
      const { publisher, connection, Trip, name, publish } = await boot(
        z.object({ stops: z.array(z.number()), at: z.date().optional() }),
      );
      const withParams = (params) => publish({ stops: [] }, { params });
      const refusals = [
        [publish({ stops: [1, 'x'] }), 'the payload breaks its contract: stops[1]: '],
        [publish({ stops: Array(25).fill('x') }), '; and 15 more'],
        [publish({ stops: [], at: new Date() }), 'at: Invalid input: expected date, received string'],
        [withParams({ id: 'a.b' }), 'params.id holds a dot'],
        [withParams({ id: '' }), 'params.id is empty'],
        [withParams({ id: 7 }), 'params.id must be a string'],
        [withParams(undefined), 'params.id is missing'],
        [withParams({ id: '7', di: '7' }), 'no param named di'],
        [withParams({ id: 'x'.repeat(300) }), '255'],
        [publish({ stops: [] }, { persistant: true }), 'did you mean persistent'],
        [publisher.publish(Trip, { stops: [] }, 'x' as never), 'the options must be an object'],
        [publisher.publish(undefined, {} as never), 'defineMessage()'],
      ] as const;
      for (const [refusal, problem] of refusals) {
        await expect(refusal).rejects.toMatchObject({ message: expect.stringContaining(problem) });
      }
      expect(connection.stats().publishes.failed).toEqual({ INVALID_MESSAGE: refusals.length });
      expect(await observer.waiting(name)).toBe(0);
    });

    it.each([
      [
        'throws',
        (cause) => () => {
          throw cause;
        },
      ],
      ['rejects', (cause) => () => Promise.reject(cause)],
    ])('fails with NOT_SENT when the schema %s', async (_, breaking) => {
      const cause = new Error('the database is down');
      const { publish } = await boot(schemaOf(breaking(cause)));
      await expect(publish(1)).rejects.toMatchObject({ code: 'NOT_SENT', retryable: true, cause });
    });

    it("checks what a codec's reader gets, and encodes once on the wire", async () => {
      const codecs = { 'text/csv': { encode: (row) => row.join(), decode: (body) => body.toString().split(',') } };
      const { publish, name } = await boot(z.array(z.string().max(1)), { codecs });
      await publish([1, 2], { contentType: 'text/csv' });
      expect((await observer.take(name)).content.toString()).toBe('1,2');
      await expect(publish([10], { contentType: 'text/csv' })).rejects.toThrow('breaks its contract');
    });

    it('checks the payload and not the envelope of a transformer', async () => {
      const { publish, bodies } = await boot(z.number(), { transformers: [{ outbound: (data) => ({ data }) }] });
      await publish(1);
      expect(await bodies(1)).toEqual([{ data: 1 }]);
    });

    it('keeps the order of an exchange, and each payload as it was, while a schema is at work', async () => {
      const answers = [];
      const schema = schemaOf(
        (value) =>
          new Promise((resolve) =>
            answers.push(() => resolve(value.n === 1 ? { issues: [{ message: 'no' }] } : { value })),
          ),
      );
      const { publisher, publish, bodies, name } = await boot(schema);
      const payload = { n: 0 };
      const outcomes = range(5).map((n) => {
        payload.n = n;
        return failureOf(n === 2 ? publisher.publish(name, 'plain', payload) : publish(payload));
      });
      await publisher.sendToQueue(name, 'another exchange');
      for (const answer of answers.reverse()) await Promise.resolve(answer());

      expect((await Promise.all(outcomes)).map((outcome) => outcome.split(' ')[0])).toEqual([
        'no',
        'INVALID_MESSAGE',
        'no',
        'no',
        'no',
      ]);
      expect(await bodies(5)).toEqual(['another exchange', { n: 0 }, { n: 2 }, { n: 3 }, { n: 4 }]);
    });

    it('ends the wait at the deadline, the signal or the bound, and lets the next one go', async () => {
      const { publisher, connection, publish, bodies, name } = await boot(schemaOf(never), {
        publishBuffer: { maxMessages: 3 },
      });
      const abort = new AbortController();
      const outcomes = [
        publish(0, { timeoutMs: 20 }),
        publish(1, { signal: abort.signal }),
        publisher.publish(name, 'plain', 2),
        publish(3),
      ].map(failureOf);
      abort.abort();
      expect(await Promise.all(outcomes)).toEqual([
        expect.stringMatching(/^NOT_SENT .* deadline passed while its schema was at work/),
        expect.stringMatching(/^NOT_SENT .* aborted/),
        'no failure',
        expect.stringMatching(/^BUFFER_FULL/),
      ]);
      expect(await bodies(1)).toEqual([2]);
      expect(connection.stats().buffer).toMatchObject({ messages: 0, bytes: 0 });
    });

    it("counts a waiting message's headers, and keeps its place though a trace adds more", async () => {
      const { open, opened } = latch();
      const operation = { headers: { traceparent: 'x'.repeat(100) }, run: (work) => work(), end: () => undefined };
      const hooks = { watch: () => () => undefined, detach: (work) => work(), send: () => operation };
      const { publish, bodies } = await boot(
        schemaOf((value) => opened.then(() => ({ value }))),
        { publishBuffer: { maxBytes: 250 }, instrumentation: { attach: () => hooks } },
      );
      const outcomes = range(3).map((n) => failureOf(publish(n, { headers: { note: 'x'.repeat(100) } })));
      open();
      expect(await Promise.all(outcomes)).toEqual(['no failure', 'no failure', expect.stringMatching(/^BUFFER_FULL/)]);
      expect(await bodies(2)).toEqual([0, 1]);
    });

    it.each(['drain', 'shutdown'])('has a %s wait for a publish that is still being checked', async (end) => {
      const { open, opened } = latch();
      const { app, connection, health, publish, bodies } = await boot(
        schemaOf((value) => opened.then(() => ({ value }))),
      );
      publish(1);
      const ending = end === 'drain' ? connection.drain() : app.close();
      const confirmedAtEnd = ending.then(() => connection.stats().publishes.confirmed);
      await until(async () => (await health.check('amqp')).amqp.status === 'down', 'the drain to begin');
      await observer.hasQueue(uniqueName('round-trip'));
      open();
      expect([await confirmedAtEnd, await bodies(1)]).toEqual([1, [1]]);
    });

    it('has a drain wait for an older publish, however many newer ones are turned away meanwhile', async () => {
      const { open, opened } = latch();
      const { connection, health, publish } = await boot(
        schemaOf((value) =>
          value === 1 ? opened.then(() => ({ value })) : Promise.resolve({ issues: [{ message: 'no' }] }),
        ),
      );
      publish(1);
      const confirmedAtEnd = connection.drain().then(() => connection.stats().publishes.confirmed);
      await until(async () => (await health.check('amqp')).amqp.status === 'down', 'the drain to begin');
      await observer.hasQueue(uniqueName('round-trip'));
      expect(await failureOf(publish(2))).toMatch(/^INVALID_MESSAGE/);
      await observer.hasQueue(uniqueName('round-trip'));
      open();
      expect(await confirmedAtEnd).toBe(1);
    });

    it("gives a silent schema up at the shutdown's deadline", async () => {
      const { app, publish } = await boot(schemaOf(never), { shutdownTimeoutMs: 20 });
      const outcome = failureOf(publish(1, { timeoutMs: 600_000 }));
      await app.close();
      expect(await outcome).toMatch(/^NOT_SENT/);
      expect(await failureOf(publish(2, { timeoutMs: 600_000 }))).toMatch(/^NOT_SENT .* closed/);
    });

    it.each([
      ['synchronous', z.number()],
      ['asynchronous', z.number().refine(async () => true)],
    ])('takes the items of publishAll, with a %s schema and a small buffer', async (_, schema) => {
      const { publisher, Trip, bodies, name } = await boot(schema, { publishBuffer: { maxMessages: 2 } });
      const item = (payload) => ({ contract: Trip, payload, options: seven });
      const items = [...range(6).map(item), item('x'), { exchange: name, routingKey: 'plain', payload: 6 }, item(7)];
      await expect(publisher.publishAll(items)).rejects.toMatchObject({
        confirmed: 8,
        failures: [{ index: 6, message: { ...item('x'), exchange: name }, error: { code: 'INVALID_MESSAGE' } }],
      });
      expect(await bodies(8)).toEqual(range(8));
    });
  });

  describe('handling', () => {
    const parkedIn = async (name: string) => (await observer.take(`${name}.dead`)).properties.headers;

    it.each(Object.entries(DOUBLING))(
      'with %s, transforms once and parks an invalid message at once',
      async (_, schema) => {
        const { name, Trip } = define(schema);
        const seen = inbox();
        const run = (trip, { params, body }) => seen.add([trip, params, body.toString()]);
        const { publisher } = await startApp(
          { sideQueues: { type: 'classic' } },
          { providers: [provider(run, AmqpSubscribe(Trip, { queue: name }))] },
        );
        await observer.send(name, 'trip.7', { stops: [1, 'x'] });
        await publisher.publish(Trip, { stops: [1] }, { params: { id: '*' } });

        expect(await parkedIn(name)).toMatchObject({
          'amqp-kit-reason': 'invalid',
          'amqp-kit-error': expect.stringMatching(/^The payload breaks its contract: stops\[1\]: /),
        });
        expect(await seen.received(1)).toEqual([[{ stops: [2] }, { id: '*' }, '{"stops":[1]}']]);
      },
    );

    it.each([
      ['alone', []],
      ['beside a guard', [UseGuards({ canActivate: () => true })]],
    ])('retries when the schema breaks, %s', async (_, enhancers) => {
      let calls = 0;
      const { name, Trip } = define(
        schemaOf((value) => (calls++ === 0 ? Promise.reject(new Error('down')) : { value })),
      );
      const seen = inbox();
      const subscribe = AmqpSubscribe(Trip, { queue: name, retry: { delaysMs: [1], inPlace: true } });
      await startApp(NO_RETRIES, {
        providers: [provider((_, { attempt }) => seen.add(attempt), subscribe, ...enhancers)],
      });
      await observer.send(name, 'trip.7', 1);
      expect(await seen.received(1)).toEqual([2]);
    });

    it.each([
      ['alone', []],
      ['beside a guard', [UseGuards({ canActivate: () => true })]],
    ])('parks the invalid items of a batch and handles the rest, %s', async (_, enhancers) => {
      const { name, Trip } = define(z.number().transform(double));
      const seen = inbox();
      const subscribe = AmqpSubscribe(Trip, { queue: name, batch: { size: 3, waitMs: 60_000 } });
      const run = (trips, contexts) => seen.add([trips, contexts.map(({ params }) => params.id)]);
      await startApp(NO_RETRIES, { providers: [provider(run, subscribe, ...enhancers)] });
      for (const trip of [1, 'x', 3]) await observer.send(name, `trip.${trip}`, trip);
      expect(await seen.received(1)).toEqual([
        [
          [2, 6],
          ['1', '3'],
        ],
      ]);
      expect(await parkedIn(name)).toMatchObject({ 'amqp-kit-reason': 'invalid' });
    });

    it.each([
      ['no enhancers', []],
      ['a pipe', [{ provide: APP_PIPE, useValue: { transform: (value) => value } }]],
    ])("parks a batch's item at once when its schema throws a NonRetryableError, with %s", async (_, enhancers) => {
      const { name, Trip } = define(schemaOf(() => Promise.reject(new NonRetryableError('hopeless'))));
      const retry = { delaysMs: [1], inPlace: true };
      const subscribe = AmqpSubscribe(Trip, { queue: name, retry, batch: { size: 1, waitMs: 1 } });
      await startApp(NO_RETRIES, { providers: [provider(never, subscribe), ...enhancers] });
      await observer.send(name, 'trip.7', 1);
      expect(await parkedIn(name)).toMatchObject({ 'amqp-kit-attempt': 1, 'amqp-kit-error': 'hopeless' });
    });

    it('checks after guards and before pipes, and leaves a global ValidationPipe nothing to do', async () => {
      const name = uniqueName('contract');
      const Trip = defineMessage({ exchange: name, routingKey: 'trip.{id}', schema: DOUBLING.zod });
      // With a value of the same name, some compilers record the contract itself as the parameter's type.
      type Trip = PayloadOf<typeof Trip>;
      class Stops extends Array<number> {}
      const seen = inbox();
      const count = { transform: (stops) => `${stops.length}: ${stops}` };

      @Injectable()
      class Trips {
        @AmqpSubscribe(Trip, { queue: name })
        @UseGuards({ canActivate: (host) => host.switchToRpc().getContext().params.id !== 'banned' })
        run(@Payload() trip: Trip, context: ContextOf<typeof Trip>, @Payload('stops', count) stops: Stops) {
          seen.add([trip, context.params.id, stops]);
        }
      }
      const pipe = new ValidationPipe({ transform: true, whitelist: true, forbidNonWhitelisted: true });
      const { publisher } = await startApp(NO_RETRIES, { providers: [Trips, { provide: APP_PIPE, useValue: pipe }] });

      await observer.send(name, 'trip.banned', 'invalid too');
      expect(await parkedIn(name)).toMatchObject({ 'amqp-kit-reason': 'refused' });
      await observer.send(name, 'trip.7', { stops: 1 });
      expect(await parkedIn(name)).toMatchObject({
        'amqp-kit-reason': 'invalid',
        'amqp-kit-error': expect.stringContaining('stops: '),
      });
      await publisher.publish(Trip, { stops: [1, 2] }, seven);
      expect(await seen.received(1)).toEqual([[{ stops: [2, 4] }, '7', '2: 2,4']]);
    });

    it('subscribes at run time', async () => {
      const { name, Trip } = define(DOUBLING.valibot);
      const { publisher, connection } = await startApp(NO_RETRIES);
      const seen = inbox();
      await connection.subscribe(Trip, { queue: name }, seen.add);
      await observer.send(name, 'trip.7', {});
      await publisher.publish(Trip, { stops: [4] }, seven);
      expect(await seen.received(1)).toEqual([{ stops: [8] }]);
      expect(await parkedIn(name)).toMatchObject({ 'amqp-kit-reason': 'invalid' });
    });

    it('fails the boot for a handler that is at odds with its contract', async () => {
      const { name, Trip } = define(z.any());
      const wrong = provider(
        never,
        AmqpSubscribe(Trip, { queue: name, routingKey: 'other' } as never),
        AmqpSubscribe(undefined, { queue: name }),
        AmqpRpc(Trip, { queue: name }),
      );
      const failure = await failureOf(startApp({}, { providers: [wrong] }));
      expect(failure).toContain('Trips.run: routingKey comes from the contract');
      expect(failure).toContain('Trips.run: the contract must come from defineMessage()');
      expect(failure).toContain('Trips.run: the contract has no reply');
    });
  });

  describe.each(Object.entries(DOUBLING))('RPC with %s', (_, schema) => {
    async function boot(answer) {
      const { name, Trip } = define(schema, schema);
      const app = await startApp({}, { providers: [provider(answer, AmqpRpc(Trip, { queue: name }))] });
      return Object.assign(app, { name, Trip });
    }

    it('transforms the request and the reply once each, and fails the call if either is invalid', async () => {
      const { rpc, logs, Trip, name } = await boot((trip) => (trip.stops.length > 0 ? trip : { stops: 'private' }));
      expect(await rpc.request(Trip, { stops: [1] }, seven)).toEqual({ stops: [4] });

      expect(await failureOf(rpc.request(Trip, {}, seven))).toMatch(
        /^INVALID_MESSAGE .* payload breaks its contract: stops: /,
      );
      expect(await failureOf(rpc.request(name, 'trip.7', {}))).toMatch(/^RPC_REMOTE .* failed: stops: /);
      expect(await failureOf(rpc.request(Trip, { stops: [] }, seven))).toMatch(
        /^RPC_REMOTE .* failed: The reply of Trips.run breaks its contract$/,
      );
      expect(logs.map(({ message }) => message)).toContainEqual(
        expect.stringContaining('Trips.run breaks its contract: stops: '),
      );

      const Newer = defineMessage({
        exchange: name,
        routingKey: 'trip.7',
        schema,
        reply: z.object({ km: z.number() }),
      });
      expect(await failureOf(rpc.request(Newer, { stops: [1] }))).toMatch(
        /^INVALID_MESSAGE The reply from .* breaks its contract: km: /,
      );
    });

    it('streams replies in order, up to an invalid one', async () => {
      const { rpc, Trip } = await boot(({ stops }) => from(stops.map((stop) => ({ stops: stop < 0 ? null : [stop] }))));
      const replies = rpc.requestStream(Trip, { stops: [1, 2, 3] }, seven);
      expect(await lastValueFrom(replies.pipe(toArray()))).toEqual([4, 8, 12].map((stop) => ({ stops: [stop] })));

      const seen = inbox();
      const broken = rpc.requestStream(Trip, { stops: [1, -1, 3] }, seven).pipe(tap(seen.add));
      expect(await failureOf(lastValueFrom(broken))).toMatch(/^RPC_REMOTE .* breaks its contract/);
      expect(seen.items).toEqual([{ stops: [4] }]);
    });
  });

  it("ends a request's wait for a schema at its deadline or its signal", async () => {
    const { rpc } = await startApp();
    const { Trip } = define(schemaOf(never), z.any());
    const signal = AbortSignal.abort();
    expect(await failureOf(rpc.request(Trip, 1, { ...seven, timeoutMs: 20 }))).toMatch(/^RPC_TIMEOUT .* not sent/);
    expect(await failureOf(rpc.request(Trip, 1, { ...seven, signal }))).toMatch(/^NOT_SENT .* aborted/);
    expect(await failureOf(rpc.request(define(z.any()).Trip, 1, seven))).toMatch(/^INVALID_MESSAGE .* has no reply/);
  });

  it('ends a request that waits for either schema when the app closes', async () => {
    let checking = false;
    const silent = schemaOf(() => ((checking = true), never()));
    const { name, Trip } = define(z.any(), z.any());
    const { app, rpc } = await startApp({}, { providers: [provider(() => 1, AmqpRpc(Trip, { queue: name }))] });
    const ask = (schema, reply) =>
      failureOf(
        rpc.request(defineMessage({ exchange: name, routingKey: 'trip.7', schema, reply }), 1, { timeoutMs: 600_000 }),
      );
    const answered = ask(z.any(), silent);
    await until(() => checking, 'the reply');
    const unsent = ask(silent, z.any());

    await app.close();

    const outcomes = await Promise.all([answered, unsent, ask(silent, z.any())]);
    expect(outcomes.map((outcome) => outcome.split(' ')[0])).toEqual(['CLOSED', 'CLOSED', 'CLOSED']);
  });
});
