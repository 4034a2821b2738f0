import {
  applyDecorators,
  Catch,
  Controller,
  Injectable,
  Scope,
  SetMetadata,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
} from '@nestjs/common';
import { APP_PIPE, LazyModuleLoader, Reflector } from '@nestjs/core';
import { EventPattern, MessagePattern } from '@nestjs/microservices';
import { AmqpRpc, AmqpSubscribe } from 'nestjs-amqp-kit';
import { lastValueFrom, of } from 'rxjs';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { inbox } from '../support/inbox.js';
import { moduleOf, newClient, startServer } from '../support/microservice.js';
import { until } from '../support/wait.js';
import { classWith, wrappers } from '../support/wrappers.js';

describeBroker('a handler that something wraps', () => {
  let queue: string;
  let got: ReturnType<typeof inbox>;
  beforeEach(() => {
    queue = uniqueName('wrapped');
    got = inbox();
  });
  afterEach(() => jest.restoreAllMocks());

  const { wrap, wrapAndCopy, Assigns, Returns, Copies, Proxies } = wrappers(() => got.add('wrapper'));
  const handle = (payload) => got.add(payload);
  const Subscribe = () => AmqpSubscribe({ queue });

  /** Lets everything through if the metadata is lost, as the guard in Nest's manual does. */
  @Injectable()
  class RoleGuard {
    constructor(private readonly reflector: Reflector) {}
    canActivate(host) {
      got.add('guard');
      const role = this.reflector.getAllAndOverride('role', [host.getHandler(), host.getClass()]);
      return !role || [host.switchToRpc().getData()].flat()[0] === role;
    }
  }
  const AdminOnly = (guard: any = RoleGuard) => applyDecorators(UseGuards(guard), SetMetadata('role', 'admin'));
  const guardInstance = () => new RoleGuard(new Reflector());
  const noting = (name: string) => ({ canActivate: () => (got.add(name), true) });

  /** Sends one message that the guard refuses and then one that it allows, and gives what ran for the second. */
  async function tryBoth({ publisher, connection }) {
    const counts = () => Object.values<any>(connection.stats().subscriptions)[0];
    const settled = (count: number) => until(() => counts().parked + counts().handled === count, 'the outcome');
    await publisher.sendToQueue(queue, 'guest');
    await settled(1);
    expect([counts().parked, got.items.splice(0).at(-1)]).toEqual([1, 'guard']);
    await publisher.sendToQueue(queue, 'admin');
    await settled(2);
    return got.items;
  }
  const run = async (...providers) => tryBoth(await startApp(NO_RETRIES, { providers }));

  describe('with a method decorator', () => {
    const permutations = <T>(items: T[]): T[][] =>
      items.length === 0
        ? [[]]
        : items.flatMap((item, at) => permutations(items.toSpliced(at, 1)).map((rest) => [item, ...rest]));

    it.each([
      ['assign to the descriptor', Assigns, Assigns],
      ['return a new descriptor', Returns, Returns],
      ['copy metadata, or make a proxy', Copies, Proxies],
    ])('runs its guard once, in every order with two wrappers that %s', async (_, first, second) => {
      const orders = permutations(['ours', 'guard', 'first', 'second']);
      const providers = orders.map((order, index) => {
        const ours = AmqpRpc({ exchange: queue, routingKey: String(index), queue });
        const decorators = { ours, guard: AdminOnly(), first, second };
        return classWith(
          order.map((name) => decorators[name]),
          handle,
        );
      });
      const { rpc } = await startApp(NO_RETRIES, { providers });
      for (const [index, order] of orders.entries()) {
        for (const role of ['guest', 'admin'])
          await rpc.request(queue, String(index), role).catch(({ code }) => got.add(code));
        expect([order, got.items.splice(0)]).toEqual([
          order,
          ['guard', 'RPC_REMOTE', 'guard', 'wrapper', 'wrapper', 'admin'],
        ]);
      }
    });

    it('runs pipes, interceptors and filters from between wrappers, in the order in which they are written', async () => {
      @Injectable()
      class Doubles {
        transform = (value) => value * 2;
      }
      @Injectable()
      class Notes {
        intercept = (_, next) => (got.add('interceptor'), next.handle());
      }
      @Catch()
      class Handles {
        catch = (error) => of(got.add(error.message));
      }
      class Orders {
        @AmqpSubscribe({ queue })
        @UseGuards(noting('upper'))
        @Assigns
        @UsePipes(Doubles)
        @UseInterceptors(Notes)
        @UseFilters(Handles)
        @Returns
        @UseGuards(noting('lower'))
        on(amount: number) {
          throw new Error(`got ${amount}`);
        }
      }
      const { publisher } = await startApp(NO_RETRIES, { providers: [Orders] });
      await publisher.sendToQueue(queue, 2);
      expect(await got.received(6)).toEqual(['lower', 'upper', 'interceptor', 'wrapper', 'wrapper', 'got 4']);
    });

    const sandwich = (ours = Subscribe(), guard?) => classWith([ours, Assigns, AdminOnly(guard), Returns], handle);
    const requestScoped = (target) => (Injectable({ scope: Scope.REQUEST })(target), target);

    it.each([
      ['a controller', () => ({ controllers: [Reflect.decorate([Controller()], sandwich())] })],
      ['a request-scoped provider', () => ({ providers: [requestScoped(sandwich())] })],
      [
        'a request-scoped guard',
        () => ({ providers: [sandwich(Subscribe(), requestScoped(class extends RoleGuard {}))] }),
      ],
      ['a subclass', () => ({ providers: [class extends sandwich() {}] })],
      ['a batch', () => ({ providers: [sandwich(AmqpSubscribe({ queue, batch: { size: 1, waitMs: 1 } }))] })],
      [
        'decorators that are applied as one',
        () => ({ providers: [classWith([applyDecorators(Assigns, AdminOnly(), Assigns, Subscribe())], handle)] }),
      ],
    ])('keeps the guard of %s', async (_, metadata: () => any) => {
      expect((await tryBoth(await startApp(NO_RETRIES, metadata()))).flat()).toEqual([
        'guard',
        'wrapper',
        'wrapper',
        'admin',
      ]);
    });

    it('keeps the guard in a lazily loaded module', async () => {
      const running = await startApp(NO_RETRIES);
      await running.app.get(LazyModuleLoader).load(() => moduleOf({ providers: [sandwich()] }));
      expect(await tryBoth(running)).toEqual(['guard', 'wrapper', 'wrapper', 'admin']);
    });

    it.each([
      ['below ours', () => [AdminOnly(), Assigns, Subscribe()]],
      ['above ours', () => [Subscribe(), Assigns, AdminOnly(), Assigns]],
    ])('keeps a guard and a wrapper %s where the compiler applies decorators by itself', async (_, fromBottom) => {
      const Orders = classWith([], handle);
      const descriptor = Object.getOwnPropertyDescriptor(Orders.prototype, 'on')!;
      for (const decorator of fromBottom()) decorator(Orders.prototype, 'on', descriptor);
      Object.defineProperty(Orders.prototype, 'on', descriptor);
      expect(await run(Orders)).toContain('admin');
    });

    it('keeps the guard after another copy of reflect-metadata has been loaded', async () => {
      const watching = Reflect.decorate;
      jest.isolateModules(() => void jest.requireActual('reflect-metadata'));
      expect(Reflect.decorate).not.toBe(watching);
      expect(await run(sandwich())).toContain('admin');
    });

    it('is found when it has become a getter', async () => {
      const Bound = (_, __, { value }) => ({
        configurable: true,
        get() {
          return value.bind(this);
        },
      });
      expect(await run(classWith([Bound, Subscribe(), AdminOnly(guardInstance())], handle))).toEqual([
        'guard',
        'admin',
      ]);
    });

    it('is refused when it is a property', () => {
      expect(() => Reflect.decorate([Subscribe() as any], class {}.prototype, 'on')).toThrow(
        'must be an instance method',
      );
    });

    it('leaves the metadata of other methods alone', () => {
      const { prototype } = classWith([Assigns, AdminOnly()], handle);
      expect(Reflect.getMetadataKeys(prototype.on)).toEqual([]);
    });
  });

  describe('with a class decorator', () => {
    const InPlace = (target) => void (target.prototype.on = wrap(target.prototype.on));
    const Subclasses = (target) => {
      class Traced extends target {}
      Traced.prototype.on = wrap(target.prototype.on);
      return Traced;
    };
    const Proxied = (target) => new Proxy(target, {});

    it.each([
      ['replaces each method', InPlace],
      ['returns a subclass', Subclasses],
    ])('keeps its guard if that %s', async (_, decorator) => {
      const Orders = Reflect.decorate([decorator], classWith([Subscribe(), AdminOnly()], handle));
      expect(await run(Orders)).toEqual(['guard', 'wrapper', 'admin']);
    });

    it.each([
      ['above a proxy of the class', () => [AdminOnly(), Proxied]],
      ['below a proxy of the class', () => [Proxied, AdminOnly()]],
      ['between proxies of the class', () => [Proxied, AdminOnly(), Proxied]],
    ])('runs a guard that stands %s', async (_, decorators) => {
      expect(await run(Reflect.decorate(decorators(), classWith([Subscribe()], handle)))).toEqual(['guard', 'admin']);
    });

    it('runs a guard on a proxy that was made by a call', async () => {
      const Orders = Proxied(classWith([Subscribe()], handle));
      AdminOnly()(Orders);
      expect(await run(Orders)).toEqual(['guard', 'admin']);
    });

    it('is refused if the method was replaced by a call, and Nest has not made its guard', async () => {
      const Orders = classWith([Subscribe(), AdminOnly()], handle);
      InPlace(Orders);
      await expect(run(Orders)).rejects.toThrow('Orders.on: Nest has not made RoleGuard');
    });
  });

  describe('with an override', () => {
    it("runs the parent's guard and then its own", async () => {
      class Orders extends classWith([Subscribe(), UseGuards(noting('parent'))], handle) {
        @Assigns
        @AdminOnly()
        on(payload) {
          return super.on(payload);
        }
      }
      expect(await run(Orders)).toEqual(['parent', 'guard', 'wrapper', 'admin']);
    });
  });

  describe.each(['onModuleInit', 'onApplicationBootstrap'])('in %s', (hook) => {
    const inHook = (Orders, act) => ({
      provide: 'explorer',
      inject: [Orders],
      useFactory: (orders) => ({ [hook]: () => act(orders) }),
    });

    it.each([
      ['the prototype', (orders) => Object.getPrototypeOf(orders), wrap],
      ['the prototype, with the metadata', (orders) => Object.getPrototypeOf(orders), wrapAndCopy],
      ['the instance', (orders) => orders, wrap],
    ])('runs the guard and a wrapper that is put on %s', async (_, ownerOf, wrapper) => {
      const Orders = classWith([Subscribe(), AdminOnly()], handle);
      const explorer = inHook(Orders, (orders) => (ownerOf(orders).on = wrapper(orders.on)));
      expect(await run(Orders, explorer)).toEqual(['guard', 'wrapper', 'admin']);
    });

    it.each([
      ['without', []],
      ['with', [{ provide: APP_PIPE, useValue: { transform: (value) => value } }]],
    ])('runs a wrapper %s a global pipe', async (_, pipes) => {
      const Orders = classWith([Subscribe()], handle);
      const explorer = inHook(Orders, (orders) => (orders.on = wrap(orders.on)));
      const { publisher } = await startApp(NO_RETRIES, { providers: [Orders, explorer, ...pipes] });
      await publisher.sendToQueue(queue, 1);
      expect(await got.received(2)).toEqual(['wrapper', 1]);
    });

    it("keeps the guard of a request-scoped provider whose prototype's method is wrapped", async () => {
      const Orders = classWith([Subscribe(), AdminOnly()], handle);
      Injectable({ scope: Scope.REQUEST })(Orders);
      const explorer = { [hook]: () => (Orders.prototype.on = wrap(Orders.prototype.on)) };
      expect(await run(Orders, { provide: 'explorer', useValue: explorer })).toEqual(['guard', 'wrapper', 'admin']);
    });

    it('runs a guard that is added as an instance, and refuses one that Nest has not made', async () => {
      const adding = (guard) => {
        const Orders = classWith([Subscribe()], handle);
        return [Orders, inHook(Orders, () => AdminOnly(guard)(Orders))];
      };
      await expect(run(...adding(RoleGuard))).rejects.toThrow('Orders.on: Nest has not made RoleGuard');
      expect(await run(...adding(guardInstance()))).toEqual(['guard', 'admin']);
    });
  });

  it('keeps its guard behind a spy that comes after the boot', async () => {
    const Orders = classWith([Subscribe(), AdminOnly()], handle);
    const running = await startApp(NO_RETRIES, { providers: [Orders] });
    jest.spyOn(Orders.prototype, 'on').mockImplementation(() => got.add('spy'));
    expect(await tryBoth(running)).toEqual(['guard', 'spy']);
  });

  it.each([
    ['__guards__', '@UseGuards()'],
    ['__exceptionFilters__', '@UseFilters()'],
    ['__routeArguments__', '@Payload()'],
  ])('fails the boot on a Nest that has renamed %s', async (renamed, decorator) => {
    const { defineMetadata } = Reflect;
    const moved = (key, ...rest) => (defineMetadata as any)(key === renamed ? 'elsewhere' : key, ...rest);
    jest.spyOn(Reflect, 'defineMetadata').mockImplementation(moved);
    await expect(run(classWith([Subscribe()], handle))).rejects.toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringContaining(decorator),
    });
  });

  describe('on an AmqpServer', () => {
    const controller = (...decorators) => Reflect.decorate([Controller()], classWith(decorators, handle)) as any;

    it.each([
      ['an event', () => [controller(EventPattern('a'), Assigns, AdminOnly())]],
      ['a request', () => [controller(MessagePattern('a'), Returns, AdminOnly(), Assigns)]],
      [
        "an event's second handler",
        () => [controller(EventPattern('a')), controller(EventPattern('a'), Assigns, AdminOnly())],
      ],
    ])('is refused where Nest would skip the guard of %s', async (_, controllers) => {
      await expect(startServer({ queue }, { controllers: controllers() })).rejects.toMatchObject({
        code: 'CONFIG_INVALID',
        message: expect.stringContaining('Orders.on: a decorator replaces the method'),
      });
    });

    it('runs a guard that stands above the wrapper, or that the wrapper copies', async () => {
      const controllers = [
        controller(EventPattern('above'), AdminOnly(), Assigns),
        controller(EventPattern('copied'), Copies, AdminOnly()),
      ];
      await startServer({ queue }, { controllers });
      const client = newClient({ queue });
      for (const pattern of ['above', 'copied']) {
        await lastValueFrom(client.emit(pattern, 'admin'));
        expect((await got.received(3)).splice(0)).toEqual(['guard', 'wrapper', 'admin']);
      }
    });
  });
});
