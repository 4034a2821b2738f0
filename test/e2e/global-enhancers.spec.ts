import { Inject, Injectable, Module, Scope } from '@nestjs/common';
import { APP_FILTER, APP_GUARD, APP_INTERCEPTOR, APP_PIPE, REQUEST } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { AmqpModule, AmqpRpc, AmqpRpcClient } from 'nestjs-amqp-kit';
import { of } from 'rxjs';
import { brokerOptions, closedAfterTest, compileApp, NO_RETRIES, recordingLogger, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { classWith } from '../support/wrappers.js';

describeBroker('a class in globalEnhancers', () => {
  let queue: string;
  let ran: string[];
  beforeEach(() => {
    queue = uniqueName('global');
    ran = [];
  });

  class TenantGuard {
    canActivate = () => ran.push('tenant') > 0;
  }
  class HttpGuard {
    canActivate = () => ran.push('http') < 0;
  }
  @Injectable({ scope: Scope.REQUEST })
  class ScopedGuard {
    constructor(@Inject(REQUEST) private readonly request) {}
    canActivate = () => ran.push(`scoped ${this.request.data}`) > 0;
  }
  const orders = (handle = () => ran.push('handler')) => classWith([AmqpRpc({ queue })], handle);
  const guard = (how: object) => ({ provide: APP_GUARD, ...how }) as any;
  const others = [guard({ useClass: HttpGuard }), guard({ useClass: HttpGuard, scope: Scope.REQUEST })];
  const boot = (globalEnhancers, providers) => startApp({ ...NO_RETRIES, globalEnhancers }, { providers });

  it.each([
    ['useClass', TenantGuard, [guard({ useClass: TenantGuard })], 'tenant'],
    ['useValue', TenantGuard, [guard({ useValue: new TenantGuard() })], 'tenant'],
    ['useFactory', TenantGuard, [guard({ useFactory: () => new TenantGuard() })], 'tenant'],
    ['useExisting', TenantGuard, [TenantGuard, guard({ useExisting: TenantGuard })], 'tenant'],
    ['a subclass', TenantGuard, [guard({ useClass: class extends TenantGuard {} })], 'tenant'],
    ['a transient class', TenantGuard, [guard({ useClass: TenantGuard, scope: Scope.TRANSIENT })], 'tenant'],
    ['a request-scoped class', ScopedGuard, [guard({ useClass: ScopedGuard })], 'scoped 1'],
    ['a request-scoped subclass', ScopedGuard, [guard({ useClass: class extends ScopedGuard {} })], 'scoped 1'],
    ['a request-scoped alias', ScopedGuard, [ScopedGuard, guard({ useExisting: ScopedGuard })], 'scoped 1'],
  ])('runs the guard from %s, and leaves out and names the other guards', async (_, chosen, providers, expected) => {
    const { rpc, logs } = await boot(['pipes', chosen], [orders(), ...others, ...providers]);
    await rpc.request('', queue, 1);
    expect(ran).toEqual([expected, 'handler']);
    expect(logs.filter(({ message }) => message.includes('handlers: guards (HttpGuard, HttpGuard).'))).toHaveLength(1);
  });

  it('runs a guard from useGlobalGuards', async () => {
    const { app, rpc } = await compileApp({ ...NO_RETRIES, globalEnhancers: [TenantGuard] }, { providers: [orders()] });
    await closedAfterTest(app.createNestApplication()).useGlobalGuards(new HttpGuard(), new TenantGuard()).init();
    await rpc.request('', queue, 1);
    expect(ran).toEqual(['tenant', 'handler']);
  });

  it('runs the stand-in that a test has put in its place', async () => {
    @Module({
      imports: [AmqpModule.forRoot(brokerOptions({ ...NO_RETRIES, globalEnhancers: [TenantGuard] }))],
      providers: [orders(), TenantGuard, guard({ useExisting: TenantGuard })],
    })
    class AppModule {}
    const app = await Test.createTestingModule({ imports: [AppModule] })
      .setLogger(recordingLogger().logger)
      .overrideProvider(TenantGuard)
      .useValue({ canActivate: () => ran.push('stand-in') > 0 })
      .compile();
    await closedAfterTest(app).init();
    await app.get(AmqpRpcClient).request('', queue, 1);
    expect(ran).toEqual(['stand-in', 'handler']);
  });

  it('chooses pipes, interceptors and filters too, and runs one that is also chosen by kind once', async () => {
    const enhancer = (name: string) =>
      class {
        transform = (value) => (ran.push(`${name} pipe`), value);
        intercept = (_, next) => (ran.push(`${name} interceptor`), next.handle());
        catch = () => of(`${name} filter`);
      };
    const [Chosen, Other] = [enhancer('chosen'), enhancer('other')];
    const globals = [APP_PIPE, APP_INTERCEPTOR, APP_FILTER].flatMap((provide) =>
      [Chosen, Other].map((useClass) => ({ provide, useClass })),
    );
    const fails = orders(() => {
      throw new Error('no');
    });
    const { rpc } = await boot([Chosen, TenantGuard, 'guards'], [fails, guard({ useClass: TenantGuard }), ...globals]);
    expect(await rpc.request('', queue, 1)).toBe('chosen filter');
    expect(ran).toEqual(['tenant', 'chosen interceptor', 'chosen pipe']);
  });

  it.each([
    ['is not provided', []],
    ['is only an ordinary provider', [TenantGuard]],
    ['comes from a request-scoped factory', [guard({ useFactory: () => new TenantGuard(), scope: Scope.REQUEST })]],
  ])('is refused at boot if it %s', async (_, providers) => {
    await expect(boot([TenantGuard], [...others, ...providers])).rejects.toMatchObject({
      code: 'CONFIG_INVALID',
      message: expect.stringMatching(/lists TenantGuard, which is no global enhancer of this app.*APP_GUARD/),
    });
  });

  it("is not refused when the command line reads the plan without the app's main.ts", async () => {
    const { app } = await compileApp({ globalEnhancers: [TenantGuard] }, { providers: [orders()] });
    expect(app.get('nestjs-amqp-kit:registry').inspect()).toMatchObject([{ name: 'default' }]);
  });

  it.each([
    [new TenantGuard(), 'an object'],
    [undefined, 'undefined'],
    [() => true, 'a function'],
  ])('is refused if it is no class', async (entry, what) => {
    await expect(boot([entry], [])).rejects.toThrow(`'filters', or a class, not ${what}`);
  });
});
