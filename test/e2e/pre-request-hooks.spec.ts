import { AsyncLocalStorage } from 'node:async_hooks';
import { Controller, Injectable, Scope, UseFilters, UseGuards, UseInterceptors, UsePipes } from '@nestjs/common';
import { ApplicationConfig, LazyModuleLoader } from '@nestjs/core';
import { EventPattern } from '@nestjs/microservices';
import { AmqpRpc, AmqpServer, AmqpSubscribe } from 'nestjs-amqp-kit';
import { finalize, lastValueFrom, map, Observable, of, retry, toArray } from 'rxjs';
import { closedAfterTest, compileApp, NO_RETRIES } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { inbox } from '../support/inbox.js';
import { moduleOf, newClient, transportOptions } from '../support/microservice.js';
import { useObserver } from '../support/observer.js';
import { until } from '../support/wait.js';
import { classWith } from '../support/wrappers.js';

const describeWithHooks = 'registerPreRequestHook' in ApplicationConfig.prototype ? describeBroker : describe.skip;
const IDLE_TRANSPORT = { listen: (done) => done(), close: () => undefined };

describeWithHooks("Nest 12's pre-request hooks", () => {
  const observer = useObserver();
  const store = new AsyncLocalStorage<unknown>();
  let queue: string;
  let got: ReturnType<typeof inbox>;
  beforeEach(() => {
    queue = uniqueName('hooked');
    got = inbox();
  });

  async function boot(metadata, hooks, strategy: object = IDLE_TRANSPORT) {
    const built = await compileApp(NO_RETRIES, metadata);
    const service: any = closedAfterTest(built.app.createNestMicroservice({ strategy, logger: false } as any));
    await service.registerPreRequestHook(...hooks).listen();
    return built;
  }
  const subscriber = (handle = got.add, ...decorators) => ({
    providers: [classWith([AmqpSubscribe({ queue }), ...decorators], handle)],
  });
  const around = (name: string) => (_, next) => (got.add(name), next().pipe(finalize(() => got.add(`${name} ends`))));
  const setsStore = (host, next) => (store.enterWith([host.switchToRpc().getData()].flat()[0]), next());
  const note = (what: string) => got.add(`${what} ${store.getStore()}`);
  const enhancers = () => [
    UseGuards({ canActivate: () => (note('guard'), true) }),
    UseInterceptors({ intercept: (_, next) => (note('interceptor'), next.handle()) }),
    UsePipes({ transform: (value) => (note('pipe'), value) }),
  ];
  const parked = async () => {
    const { headers } = (await observer.take(`${queue}.dead`)).properties;
    return [headers['amqp-kit-reason'], headers['amqp-kit-error']];
  };

  it.each([
    ['a handler', () => AmqpSubscribe({ queue }), Scope.DEFAULT, ['guard', 'interceptor', 'pipe']],
    ['a request-scoped handler', () => AmqpSubscribe({ queue }), Scope.REQUEST, ['guard', 'interceptor', 'pipe']],
    [
      'a batch',
      () => AmqpSubscribe({ queue, batch: { size: 1, waitMs: 1 } }),
      Scope.DEFAULT,
      ['pipe', 'guard', 'interceptor'],
    ],
  ])('wrap the enhancers of %s, and give them a store', async (_, ours, scope, steps) => {
    const Orders = classWith([ours(), ...enhancers()], () => note('handler'));
    Injectable({ scope })(Orders);
    const { publisher } = await boot({ providers: [Orders] }, [around('outer'), setsStore, around('inner')]);
    await publisher.sendToQueue(queue, 'a');
    const seen = await got.received(8);
    expect(seen.slice(0, 6)).toEqual(['outer', 'inner', ...[...steps, 'handler'].map((step) => `${step} a`)]);
    expect(seen.slice(6).sort()).toEqual(['inner ends', 'outer ends']);
  });

  it('run on a handler with no enhancers, and are told which it is', async () => {
    const metadata = subscriber();
    const [Orders] = metadata.providers;
    const tells = (host, next) => {
      got.add([
        host.getType(),
        host.getClass(),
        host.getHandler(),
        host.switchToRpc().getContext().queue,
        store.getStore(),
      ]);
      return setsStore(host, next);
    };
    const { publisher } = await boot(metadata, [tells]);
    for (const payload of [1, 2]) {
      await publisher.sendToQueue(queue, payload);
      expect((await got.received(2)).splice(0)).toEqual([
        ['rpc', Orders, Orders.prototype.on, queue, undefined],
        payload,
      ]);
    }
  });

  it('run in a lazily loaded module, around a store that they open with run()', async () => {
    const runs = (_, next) => new Observable((out) => store.run('opened', () => next().subscribe(out)));
    const { app, publisher } = await boot({}, [runs]);
    await app.get(LazyModuleLoader).load(() => moduleOf(subscriber(() => note('handler'))));
    await publisher.sendToQueue(queue, 1);
    expect(await got.received(1)).toEqual(['handler opened']);
  });

  it('run in a hybrid app that shares its configuration', async () => {
    const { app, publisher } = await compileApp(
      NO_RETRIES,
      subscriber(() => note('handler')),
    );
    const http = closedAfterTest(app.createNestApplication());
    const options = { inheritAppConfig: true, deferInitialization: true };
    (http.connectMicroservice({ strategy: IDLE_TRANSPORT }, options) as any).registerPreRequestHook(setsStore);
    await http.init();
    await publisher.sendToQueue(queue, 'a');
    expect(await got.received(1)).toEqual(['handler a']);
  });

  it('can change a reply, and each value of a stream', async () => {
    const Prices = classWith([AmqpRpc({ queue })], (payload) => (payload === 'many' ? of(1, 2) : [3]));
    const { rpc } = await boot({ providers: [Prices] }, [async (_, next) => next().pipe(map((value) => ({ value })))]);
    expect(await rpc.request('', queue, 'one')).toEqual({ value: [3] });
    expect(await lastValueFrom(rpc.requestStream('', queue, 'many').pipe(toArray()))).toEqual([
      { value: 1 },
      { value: 2 },
    ]);
  });

  it('can run the handler again, or skip it', async () => {
    const failsOnce = (payload) => (got.add(payload), got.items.length === 1 ? Promise.reject(new Error('once')) : 1);
    const decides = (host, next) => (host.switchToRpc().getData() === 'skipped' ? of(1) : next().pipe(retry(1)));
    const { publisher, connection } = await boot(subscriber(failsOnce as any), [decides]);
    for (const payload of ['skipped', 'twice']) await publisher.sendToQueue(queue, payload);
    await until(() => connection.stats().subscriptions['Orders.on'].handled === 2, 'both acks');
    expect(got.items).toEqual(['twice', 'twice']);
  });

  it("leave a guard's refusal a refusal", async () => {
    const { publisher } = await boot(subscriber(got.add, UseGuards({ canActivate: () => false })), [setsStore]);
    await publisher.sendToQueue(queue, 1);
    expect(await parked()).toEqual(['refused', 'Forbidden resource']);
  });

  it.each([
    ['throws', () => JSON.parse('{'), 'JSON'],
    ['forgets to return', (_, next) => void next(), 'A pre-request hook returned no Observable'],
  ])('fail the message, through the filters, if one %s', async (_, hook, text) => {
    const { publisher } = await boot(subscriber(got.add, UseFilters({ catch: () => got.add('filter') })), [hook]);
    await publisher.sendToQueue(queue, 1);
    expect(await parked()).toEqual(['failed', expect.stringContaining(text)]);
    expect(got.items).toEqual(['filter']);
  });

  it('run once on the handlers of an AmqpServer', async () => {
    const Orders = Reflect.decorate([Controller()], classWith([EventPattern('a')], got.add));
    await boot({ controllers: [Orders] }, [around('hook')], new AmqpServer(transportOptions({ queue })));
    await newClient({ queue }).emit('a', 1);
    expect(await got.received(3)).toEqual(['hook', 1, 'hook ends']);
  });
});
