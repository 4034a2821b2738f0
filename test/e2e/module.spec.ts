import { Inject, Injectable, Module } from '@nestjs/common';
import { ApplicationConfig, LazyModuleLoader } from '@nestjs/core';
import {
  AmqpConnection,
  AmqpModule,
  AmqpPublisher,
  getAmqpToken,
  InjectAmqpConnection,
  InjectAmqpPublisher,
} from 'nestjs-amqp-kit';
import { brokerOptions, compileApp, NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { handlers, inbox } from '../support/inbox.js';
import { useObserver } from '../support/observer.js';
import { until } from '../support/wait.js';

describeBroker('AmqpModule', () => {
  const observer = useObserver();

  @Injectable()
  class Settings {
    readonly queue = uniqueName('async');
    async createAmqpOptions() {
      return brokerOptions({ topology: { queues: [this.queue] } });
    }
  }
  @Module({ providers: [Settings], exports: [Settings] })
  class SettingsModule {}

  it.each([
    ['useFactory', { imports: [SettingsModule], inject: [Settings], useFactory: (given) => given.createAmqpOptions() }],
    ['useClass', { useClass: Settings }],
    ['useExisting', { imports: [SettingsModule], useExisting: Settings }],
  ])('takes its options through %s', async (_, options) => {
    const { app, publisher } = await startApp(null, { imports: [AmqpModule.forRootAsync(options)] });
    await publisher.sendToQueue(app.get(Settings).queue, 1);
    expect(await observer.waiting(app.get(Settings).queue)).toBe(1);
  });

  it('refuses forRootAsync with no source of options, or with two', () => {
    expect(() => AmqpModule.forRootAsync({})).toThrow('exactly one of');
    expect(() => AmqpModule.forRootAsync({ useClass: Settings, useExisting: Settings })).toThrow('exactly one of');
  });

  it('is global, and declares the topology of every feature', async () => {
    const [exchange, first, second] = ['events', 'first', 'second'].map(uniqueName);
    @Injectable()
    class Sender {
      constructor(readonly publisher: AmqpPublisher) {}
    }
    const feature = (queue) => AmqpModule.forFeature({ exchanges: [exchange], bindings: [{ exchange, queue }] });
    @Module({ imports: [feature(first)], providers: [Sender] })
    class Child {}

    const { app } = await startApp({}, { imports: [Child, feature(second)] });
    await app.get(Sender).publisher.publish(exchange, 'any.key', 1);
    expect([await observer.waiting(first), await observer.waiting(second)]).toEqual([1, 1]);
  });

  it('declares the topology of a lazily loaded feature', async () => {
    const queue = uniqueName('lazy');
    @Module({ imports: [AmqpModule.forFeature({ queues: [queue] })] })
    class Lazy {}
    const { app } = await startApp();
    await app.get(LazyModuleLoader).load(() => Lazy);
    await until(() => observer.hasQueue(queue), 'the queue');
  });

  it('gives each handler and each service to one named connection', async () => {
    const [main, audit, extra] = ['main', 'audit', 'extra'].map(uniqueName);
    const got = inbox();
    @Injectable()
    class Auditor {
      constructor(
        @InjectAmqpPublisher('audit') readonly publisher: AmqpPublisher,
        @InjectAmqpConnection('audit') readonly connection: AmqpConnection,
        @Inject(getAmqpToken(AmqpConnection)) readonly usual: AmqpConnection,
      ) {}
    }
    const { app } = await startApp(NO_RETRIES, {
      imports: [
        AmqpModule.forRoot(brokerOptions({ name: 'audit', ...NO_RETRIES })),
        AmqpModule.forFeature({ connection: 'audit', queues: [extra] }),
      ],
      providers: [
        Auditor,
        handlers({ main: [{ queue: main }], audit: [{ queue: audit, connection: 'audit' }, got.add] }),
      ],
    });
    const { publisher, connection, usual } = app.get(Auditor);
    await publisher.sendToQueue(audit, 1);
    await publisher.sendToQueue(extra, 1);

    expect(await got.received(1)).toEqual([1]);
    expect([usual, connection].map((one) => [one.name, Object.keys(one.stats().subscriptions)])).toEqual([
      ['default', ['Handlers.main']],
      ['audit', ['Handlers.audit']],
    ]);
    expect([usual, connection].map((one) => one.stats().publishes.confirmed)).toEqual([0, 2]);
  });

  it('refuses two connections of one name, and a connection that no one made', async () => {
    await expect(compileApp({}, { imports: [AmqpModule.forRoot(brokerOptions())] })).rejects.toThrow(
      "a connection named 'default'",
    );
    const boot = startApp(
      { name: 'audit' },
      {
        imports: [AmqpModule.forFeature({ connection: 'audti' })],
        providers: [handlers({ lost: [{ queue: uniqueName('lost') }] })],
      },
    );
    await expect(boot).rejects.toThrow(/forFeature.*'audti'.*did you mean audit[^]*Handlers.lost.*'default'/);
  });

  it('keeps two apps in one process apart, even with one handler class', async () => {
    const exchange = uniqueName('events');
    const got = inbox();
    const Handlers = handlers({
      on: [{ exchange, queue: { temporary: true } }, (_, context) => got.add(context.queue)],
    });
    const first = await startApp({}, { providers: [Handlers] });
    const second = await startApp({}, { providers: [Handlers] });
    await first.publisher.publish(exchange, 'a', 1);
    expect(new Set(await got.received(2)).size).toBe(2);

    const { queue } = first.connection.subscription('Handlers.on');
    await first.app.close();
    // A queue's process ends before its record and bindings go, and in between the broker nacks what it routes there.
    // Only the record tells: over AMQP 1.0, a message that the dying process took comes back as unroutable too.
    await until(async () => !(await observer.hasQueue(queue)), 'the first queue to go');
    await second.publisher.publish(exchange, 'a', 2);
    expect((await got.received(3))[2]).toBe(second.connection.subscription('Handlers.on').queue);
  });

  it('fails loudly on a Nest that lacks a member which it leans on', async () => {
    const { app } = await compileApp({}, { providers: [handlers({ on: [{ queue: { temporary: true } }] })] });
    Object.assign(app.get(ApplicationConfig), { getGlobalRequestGuards: undefined });
    await expect(app.init()).rejects.toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringContaining('getGlobalRequestGuards'),
    });
  });

  it('closes an app that was never started', async () => {
    const { app, connection } = await compileApp({});
    await app.close();
    expect(connection.status).toBe('closed');
  });

  it('lays subscriptions over the decorators, and converts strings from the environment', async () => {
    const [exchange, queue, off] = ['events', 'configured', 'off'].map(uniqueName);
    const got = inbox();
    const subscriptions: any = {
      orders: { queue: { name: queue, messageTtlMs: '60000' }, routingKey: 'b', prefetch: '5' },
      'Handlers.off': { enabled: 'false' },
    };
    const { publisher, connection, health } = await startApp(
      { ...NO_RETRIES, subscriptions },
      {
        providers: [
          handlers({ on: [{ name: 'orders', exchange, routingKey: 'a' }, got.add], off: [{ queue: off }, got.add] }),
        ],
      },
    );
    await expect(publisher.publish(exchange, 'a', 1)).rejects.toMatchObject({ code: 'UNROUTABLE' });
    await publisher.publish(exchange, 'b', 2);
    expect(await got.received(1)).toEqual([2]);
    expect(await observer.accepts((spare) => spare.assertQueue(queue, { messageTtl: 60_000 }))).toBe(true);

    expect(connection.subscription('Handlers.off').state).toBe('disabled');
    expect(await observer.hasQueue(off)).toBe(false);
    expect(health.check('amqp').amqp.status).toBe('up');
    await connection.subscription('Handlers.off').resume();
    await publisher.sendToQueue(off, 3);
    expect(await got.received(2)).toEqual([2, 3]);
  });

  it("keeps a handler's retry.when under delays from configuration", async () => {
    const queue = uniqueName('when');
    const fail = () => Promise.reject(new Error('no'));
    const { publisher } = await startApp(
      { ...NO_RETRIES, subscriptions: { 'Handlers.on': { retry: { delaysMs: [1], inPlace: true } } } },
      { providers: [handlers({ on: [{ queue, retry: { when: () => false } }, fail] })] },
    );
    await publisher.sendToQueue(queue, 1);
    expect((await observer.take(`${queue}.dead`)).properties.headers).toMatchObject({ 'amqp-kit-attempt': 1 });
  });
});
