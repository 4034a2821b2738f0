import {
  BadRequestException,
  Catch,
  Controller,
  createParamDecorator,
  HttpException,
  Injectable,
  ParseIntPipe,
  Scope,
  SetMetadata,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
  ValidationPipe,
} from '@nestjs/common';
import { APP_FILTER, APP_GUARD, APP_INTERCEPTOR, APP_PIPE, Reflector } from '@nestjs/core';
import { BaseRpcExceptionFilter, Ctx, Payload, RpcException } from '@nestjs/microservices';
import { IsInt } from 'class-validator';
import { AmqpContext, AmqpSubscribe, NonRetryableError } from 'nestjs-amqp-kit';
import { defer, EMPTY, of, tap, throwError } from 'rxjs';
import { compileApp, NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { inbox } from '../support/inbox.js';
import { useObserver } from '../support/observer.js';
import { until } from '../support/wait.js';

class OrderDto {
  @IsInt() id!: number;
}

/** One quick retry, so that a parked message's attempt tells a verdict from a failure. */
const ONE_RETRY = { ...NO_RETRIES, defaults: { retry: { delaysMs: [1], inPlace: true } } };
const validation = { provide: APP_PIPE, useValue: new ValidationPipe({ transform: true }) };

describeBroker('enhancers', () => {
  const observer = useObserver();
  let queue: string;
  let got: ReturnType<typeof inbox>;
  beforeEach(() => {
    queue = uniqueName('enhanced');
    got = inbox();
  });

  const boot = (providers, options = {}) => startApp({ ...ONE_RETRY, ...options }, { providers });
  const send = (payload: unknown, headers?: object) => observer.send('', queue, payload, { headers });
  const parked = async () => {
    const { headers } = (await observer.take(`${queue}.dead`)).properties;
    return ['reason', 'attempt', 'error'].map((name) => headers[`amqp-kit-${name}`]);
  };
  const handled = ({ connection }, count = 1) =>
    until(() => Object.values<any>(connection.stats().subscriptions)[0].handled === count, 'the ack');

  describe('a DTO that would not be validated', () => {
    const warnings = ({ logs }) => logs.filter(({ level }) => level === 'warn').map(({ message }) => message);
    /** The compiler records `Function` for a class that is imported with `import type`. */
    const importedAsType = (host) => {
      Reflect.defineMetadata('design:paramtypes', [Function], host.prototype, 'on');
      return host;
    };

    it('is warned of where no pipe sees it', async () => {
      const exchange = uniqueName('orders');
      class Subclass extends OrderDto {}
      class NoRules {}
      class Orders {
        @AmqpSubscribe({ queue, routingKey: 'a', exchange }) bare(_order: Subclass) {}
        @AmqpSubscribe({ queue: uniqueName('batch'), batch: { size: 2, waitMs: 1, type: OrderDto } }) batch(_all) {}
        @AmqpSubscribe({ queue, routingKey: 'b', exchange }) plain(_order: NoRules) {}
        @AmqpSubscribe({ queue, routingKey: 'c', exchange }) own(@Payload(ValidationPipe) _o: OrderDto) {}
        @UsePipes(ValidationPipe)
        @AmqpSubscribe({ queue, routingKey: 'd', exchange })
        piped(_order: OrderDto) {}
      }
      const expected = ['bare takes Subclass', 'batch takes OrderDto'].map((text) => expect.stringContaining(text));
      expect(warnings(await boot([Orders]))).toEqual(expected);
      expect(warnings(await boot([Orders, validation]))).toEqual([]);
      expect(warnings(await boot([Orders, validation], { globalEnhancers: [] }))).toEqual(expected);
    });

    it.each([
      ['an instance', validation],
      ['a scoped subclass', { provide: APP_PIPE, useClass: class extends ValidationPipe {}, scope: Scope.REQUEST }],
    ])('fails the boot if it is imported as a type, and the ValidationPipe is %s', async (_, pipe) => {
      class Orders {
        @AmqpSubscribe({ queue }) on(_order) {}
      }
      await expect(boot([importedAsType(Orders), pipe])).rejects.toMatchObject({
        code: 'CONFIG_INVALID',
        message: expect.stringContaining('Orders.on: the class of parameter 1 is imported as a type'),
      });
    });

    it('may be imported as a type beside other pipes', async () => {
      class Orders {
        @AmqpSubscribe({ queue }) on(@Payload({ transform: (order) => order.id }) id) {
          got.add(id);
        }
      }
      await boot([importedAsType(Orders)]);
      await send({ id: 2 });
      expect(await got.received(1)).toEqual([2]);
    });
  });

  describe('pipes and parameters', () => {
    it('validates and transforms an undecorated payload, and parks an invalid one at once', async () => {
      class Orders {
        @AmqpSubscribe({ queue }) on(order: OrderDto) {
          got.add(order);
        }
      }
      await boot([Orders, validation]);
      await send({ id: 'one' });
      await send({ id: 2 });
      expect(await parked()).toEqual(['invalid', 1, expect.stringContaining('id must be an integer')]);
      expect(await got.received(1)).toStrictEqual([Object.assign(new OrderDto(), { id: 2 })]);
    });

    it.each([
      ['an RpcException', new RpcException('no'), ['invalid', 1]],
      ["a schema library's error", Object.assign(new Error('no'), { issues: [] }), ['invalid', 1]],
      ['too many requests', new HttpException('later', 429), ['failed', 2]],
      ['a server error', new HttpException('down', 503), ['failed', 2]],
    ])('tells a verdict from a breakdown when a pipe throws %s', async (_, error, expected) => {
      class Orders {
        @AmqpSubscribe({ queue }) on(@Payload({ transform: () => Promise.reject(error) }) _order) {}
      }
      await boot([Orders]);
      await send(1);
      expect((await parked()).slice(0, 2)).toEqual(expected);
    });

    // Only Nest 12 has this pipe.
    const { StandardSchemaValidationPipe } = jest.requireActual('@nestjs/common');
    if (StandardSchemaValidationPipe) {
      it('validates with the schema of @Payload()', async () => {
        const validate = (value) => (value > 0 ? { value: value * 2 } : { issues: [{ message: 'too small' }] });
        const options: any = { schema: { '~standard': { version: 1, vendor: 'test', validate } } };
        class Orders {
          @AmqpSubscribe({ queue }) on(@Payload(options) amount) {
            got.add(amount);
          }
        }
        await boot([Orders, { provide: APP_PIPE, useValue: new StandardSchemaValidationPipe() }]);
        await send(0);
        await send(2);
        expect(await got.received(1)).toEqual([4]);
        expect(await parked()).toEqual(['invalid', 1, expect.stringContaining('too small')]);
      });
    }

    it('sees a pipe from useGlobalPipes', async () => {
      class Orders {
        @AmqpSubscribe({ queue }) on(_order: OrderDto) {}
      }
      const { app } = await compileApp(ONE_RETRY, { providers: [Orders] });
      const http = await app.createNestApplication().useGlobalPipes(new ValidationPipe()).init();
      await send({});
      expect((await parked())[0]).toBe('invalid');
      await http.close();
    });

    it('mixes decorated, undecorated and custom parameters', async () => {
      const Header = createParamDecorator((name: string, host) => host.switchToRpc().getContext().headers[name]);
      class Orders {
        @AmqpSubscribe({ queue })
        on(@Header('size', ParseIntPipe) size, @Payload('id') id, context: AmqpContext, @Ctx() same, @Payload() all) {
          got.add([size, id, context.queue, same === context, all]);
        }
      }
      await boot([Orders]);
      await send({ id: 1 }, { size: '5' });
      expect(await got.received(1)).toEqual([[5, 1, queue, true, { id: 1 }]]);
    });

    it('gives the context to the free parameter beside @Payload()', async () => {
      class Orders {
        @AmqpSubscribe({ queue }) on(@Payload() order: OrderDto, context) {
          got.add([order.id, context.queue]);
        }
      }
      await boot([Orders, validation]);
      await send({ id: 1 });
      expect(await got.received(1)).toEqual([[1, queue]]);
    });

    it("keeps a method's pipe away from the context", async () => {
      class Orders {
        @UsePipes({ transform: (value) => ('id' in value ? value.id : Promise.reject(new BadRequestException())) })
        @AmqpSubscribe({ queue })
        on(id, context: AmqpContext) {
          got.add([id, context.queue]);
        }
      }
      await boot([Orders]);
      await send({ id: 1 });
      expect(await got.received(1)).toEqual([[1, queue]]);
    });

    it("checks each item of a batch, and runs a custom parameter's pipe", async () => {
      const Size = createParamDecorator((_, host) => String(host.switchToRpc().getData().length));
      class Orders {
        @AmqpSubscribe({ queue, batch: { size: 3, waitMs: 20_000, type: OrderDto } })
        on(orders: OrderDto[], contexts: AmqpContext[], @Size(ParseIntPipe) size) {
          got.add([orders.map((order) => order instanceof OrderDto && order.id), contexts.length, size]);
        }
      }
      await boot([Orders, validation]);
      for (const id of [1, 'two', 3]) await send({ id });
      expect(await got.received(1)).toEqual([[[1, 3], 2, 2]]);
      expect(await parked()).toEqual(['invalid', 1, expect.stringContaining('id must be an integer')]);
    });
  });

  describe('guards', () => {
    @Injectable()
    class RoleGuard {
      constructor(private readonly reflector: Reflector) {}
      canActivate(host) {
        const { role } = host.switchToRpc().getContext().headers;
        if (role === 'unknown') throw new Error('the directory is down');
        return host.getType() === 'rpc' && role === this.reflector.get('role', host.getHandler());
      }
    }
    const guarded = (guard: any = RoleGuard) => {
      @Controller()
      class Admin {
        @UseGuards(guard)
        @SetMetadata('role', 'admin')
        @AmqpSubscribe({ queue })
        on(payload) {
          got.add(payload);
        }
      }
      return Admin;
    };
    const bound = () =>
      class Admin extends guarded() {
        on = super.on.bind(this);
      };
    const overridden = () =>
      class Admin extends guarded(new RoleGuard(new Reflector())) {
        on(payload) {
          super.on(payload);
        }
      };

    it.each([
      ['a provider', () => ({ providers: [guarded()] })],
      ['a controller', () => ({ controllers: [guarded()] })],
      [
        'a custom token',
        () => ({
          providers: [
            { provide: 'admin', useClass: guarded() },
            { provide: 'alias', useExisting: 'admin' },
          ],
        }),
      ],
      [
        'a value',
        () => ({ providers: [{ provide: 'admin', useValue: new (guarded(new RoleGuard(new Reflector())))() }] }),
      ],
      ['an inherited method', () => ({ providers: [class Admin extends guarded() {}] })],
      ['a bound method', () => ({ providers: [bound()] })],
      ['an overridden method', () => ({ providers: [overridden()] })],
    ])('run on %s, and a refusal is logged and parked at once', async (_, metadata) => {
      const { logs } = await startApp(ONE_RETRY, metadata());
      await send('refused', { role: 'guest' });
      await send('allowed', { role: 'admin' });
      expect(await got.received(1)).toEqual(['allowed']);
      expect(await parked()).toEqual(['refused', 1, 'Forbidden resource']);
      expect(logs.filter(({ level }) => level === 'error')).toMatchObject([
        { message: expect.stringContaining('Admin.on') },
      ]);
    });

    it('refuses to boot where Nest would skip the guard', async () => {
      const Admin = guarded();
      await expect(boot([{ provide: 'admin', useFactory: () => new Admin() }])).rejects.toThrow(
        'Admin.on: Nest has not made RoleGuard',
      );
    });

    it('retries a message whose guard broke', async () => {
      await boot([guarded()]);
      await send(1, { role: 'unknown' });
      expect(await parked()).toEqual(['failed', 2, 'the directory is down']);
    });
  });

  describe('global ones', () => {
    const app = () => {
      class HttpGuard {
        canActivate = () => got.items.push('guard') > 0;
      }
      class Wrap {
        intercept = (_, next) => (got.add('interceptor'), next.handle());
      }
      @Catch()
      class HttpFilter {
        catch = () => of(got.add('filter'));
      }
      class Orders {
        @AmqpSubscribe({ queue, retry: false }) on() {
          got.add('handler');
          throw new Error('no');
        }
      }
      const globals = [
        [APP_GUARD, HttpGuard],
        [APP_INTERCEPTOR, Wrap],
        [APP_FILTER, HttpFilter],
      ];
      return [Orders, ...globals.map(([provide, useClass]) => ({ provide, useClass }))];
    };

    it('are left out but for pipes, and named in one log line', async () => {
      const { logs } = await boot(app());
      await send(1);
      await parked();
      expect(got.items).toEqual(['handler']);
      expect(logs.filter(({ message }) => /HttpGuard.*Wrap.*HttpFilter/.test(message))).toHaveLength(1);
    });

    it('run where globalEnhancers names their kind', async () => {
      const running = await boot(app(), { globalEnhancers: ['guards', 'interceptors', 'filters'] });
      await send(1);
      await handled(running);
      expect(got.items).toEqual(['guard', 'interceptor', 'handler', 'filter']);
    });
  });

  describe.each([
    ['alone', []],
    ['behind an interceptor', [{ intercept: (_, next) => next.handle().pipe(tap({})) }]],
  ])('a handler %s', (_, interceptors) => {
    const returning = (result: () => unknown) => {
      class Orders {
        @AmqpSubscribe({ queue }) on() {
          return result();
        }
      }
      if (interceptors.length > 0) UseInterceptors(...interceptors)(Orders);
      return boot([Orders]);
    };

    it.each([
      ['an empty Observable', () => defer(() => (got.add('ran'), EMPTY))],
      ['a promise of an Observable', async () => defer(() => of(got.add('ran'), 2))],
      ['false', () => (got.add('ran'), false)],
    ])('is acked after returning %s', async (_, result) => {
      const running = await returning(result);
      await send(1);
      await handled(running);
      expect(got.items).toEqual(['ran']);
    });

    it('fails with the Observable that it returns', async () => {
      await returning(() => throwError(() => new Error('late')));
      await send(1);
      expect(await parked()).toEqual(['failed', 2, 'late']);
    });
  });

  describe('filters', () => {
    const filtered = (filter, error: Error, options = {}) => {
      class Orders {
        @UseFilters(filter)
        @AmqpSubscribe({ queue, ...options })
        on() {
          throw error;
        }
      }
      return boot([Orders]);
    };

    it.each([
      ['returns nothing', () => undefined, ['failed', 2, 'real']],
      ['resolves with nothing', async () => undefined, ['failed', 2, 'real']],
      ['was written for HTTP', (_, host) => host.switchToHttp().getResponse().status(500), ['failed', 2, 'real']],
      ['returns throwError', () => throwError(() => new NonRetryableError('mapped')), ['failed', 1, 'mapped']],
      ['parks by itself', (_, host) => of(host.switchToRpc().getContext().deadLetter('mine')), ['failed', 1, 'mine']],
    ])('does not lose a failure to a filter that %s', async (_, onError, expected) => {
      await filtered({ catch: onError }, new Error('real'));
      await send(1);
      expect(await parked()).toEqual(expected);
    });

    it("still parks a NonRetryableError at once behind Nest's RPC filter", async () => {
      await filtered(new BaseRpcExceptionFilter(), new NonRetryableError('hopeless'));
      await send(1);
      expect(await parked()).toEqual(['failed', 1, 'hopeless']);
    });

    it.each(['auto', 'manual'])('acks what a filter has handled, with ack: %s', async (ack) => {
      const running = await filtered({ catch: (error) => of(got.add(error.message)) }, new Error('real'), { ack });
      await send(1);
      await handled(running);
      expect(got.items).toEqual(['real']);
    });

    it('passes over a filter for other errors', async () => {
      @Catch(RangeError)
      class Ranges {
        catch = () => of(true);
      }
      await filtered(Ranges, new Error('real'));
      await send(1);
      expect(await parked()).toEqual(['failed', 2, 'real']);
    });
  });
});
