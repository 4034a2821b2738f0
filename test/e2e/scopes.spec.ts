import { Controller, Inject, Injectable, Scope, UseGuards } from '@nestjs/common';
import { APP_FILTER, APP_GUARD, APP_PIPE, ContextIdFactory, REQUEST } from '@nestjs/core';
import { AmqpSubscribe } from 'nestjs-amqp-kit';
import { of } from 'rxjs';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { inbox } from '../support/inbox.js';

@Injectable({ scope: Scope.REQUEST })
class Session {
  readonly notes: string[] = [];
  constructor(@Inject(REQUEST) readonly request) {}
}

describeBroker('injection scopes', () => {
  let queue: string;
  let got: ReturnType<typeof inbox>;
  beforeEach(() => {
    queue = uniqueName('scoped');
    got = inbox();
  });
  afterEach(() => ContextIdFactory.apply(undefined as any));

  async function deliver(metadata, payloads: unknown[], options = {}, expected = payloads.length) {
    const { publisher } = await startApp({ ...NO_RETRIES, ...options }, metadata);
    for (const payload of payloads) await publisher.sendToQueue(queue, payload);
    return got.received(expected);
  }

  @Injectable()
  class SessionGuard {
    constructor(private readonly session: Session) {}
    canActivate() {
      this.session.notes.push('guard');
      return this.session.request.data !== 'refused';
    }
  }

  it.each([
    ['a provider', (Orders) => ({ providers: [Orders, Session] })],
    ['a controller', (Orders) => ({ controllers: [Orders], providers: [Session] })],
    ['a custom token', (Orders) => ({ providers: [{ provide: 'orders', useClass: Orders }, Session] })],
  ])('gives %s and its guard one request-scoped instance for each message', async (_, metadata) => {
    @Controller()
    class Orders {
      constructor(private readonly session: Session) {}
      @UseGuards(SessionGuard)
      @AmqpSubscribe({ queue, concurrency: 1 })
      on() {
        const { request, notes } = this.session;
        got.add([request.getData(), request.getContext().queue, notes]);
      }
    }
    expect(await deliver(metadata(Orders), [1, 'refused', 2], {}, 2)).toEqual([
      [1, queue, ['guard']],
      [2, queue, ['guard']],
    ]);
  });

  it('runs request-scoped global enhancers on a provider that is not', async () => {
    @Injectable()
    class SessionPipe {
      constructor(private readonly session: Session) {}
      transform(value) {
        return [value, this.session.notes];
      }
    }
    class Orders {
      @AmqpSubscribe({ queue, concurrency: 1 }) on(payload) {
        got.add(payload);
      }
    }
    const providers = [
      Orders,
      Session,
      { provide: APP_GUARD, useClass: SessionGuard, scope: Scope.REQUEST },
      { provide: APP_PIPE, useClass: SessionPipe, scope: Scope.REQUEST },
    ];
    expect(await deliver({ providers }, [1, 'refused', 2], { globalEnhancers: ['pipes', 'guards'] }, 2)).toEqual([
      [1, ['guard']],
      [2, ['guard']],
    ]);
  });

  @Injectable()
  class Prices {
    readonly limit = 5;
  }

  it('makes a transient provider anew for each message, with its dependencies', async () => {
    @Injectable({ scope: Scope.TRANSIENT })
    class Orders {
      calls = 0;
      constructor(private readonly prices: Prices) {}
      @AmqpSubscribe({ queue }) on() {
        got.add([++this.calls, this.prices.limit]);
      }
    }
    expect(await deliver({ providers: [Orders, Prices] }, [1, 2])).toEqual([
      [1, 5],
      [1, 5],
    ]);
  });

  it('runs a transient guard with its dependencies', async () => {
    @Injectable({ scope: Scope.TRANSIENT })
    class LimitGuard {
      constructor(private readonly prices: Prices) {}
      canActivate(host) {
        return host.switchToRpc().getData() <= this.prices.limit;
      }
    }
    @UseGuards(LimitGuard)
    class Orders {
      @AmqpSubscribe({ queue, concurrency: 1 }) on(payload) {
        got.add(payload);
      }
    }
    expect(await deliver({ providers: [Orders, Prices] }, [9, 2], {}, 1)).toEqual([2]);
  });

  describe('a transient guard that is only whole once its constructor has run', () => {
    @Injectable({ scope: Scope.TRANSIENT })
    class LimitGuard {
      constructor(private readonly prices: Prices) {}
      canActivate = (host) => host.switchToRpc().getData() <= this.prices.limit;
    }
    const orders = (...guards) => {
      @Controller()
      @UseGuards(...guards)
      class Orders {
        @AmqpSubscribe({ queue, concurrency: 1 }) on(payload) {
          got.add(payload);
        }
      }
      return Orders;
    };
    const global = { provide: APP_GUARD, useClass: LimitGuard };
    const scopedPipe = { provide: APP_PIPE, useFactory: () => ({ transform: (value) => value }), scope: Scope.REQUEST };

    it.each([
      ['as a global one, on a provider', () => ({ providers: [orders(), global, Prices] })],
      ['as a global one, on a controller', () => ({ controllers: [orders()], providers: [global, Prices] })],
      ['on a controller', () => ({ controllers: [orders(LimitGuard)], providers: [Prices] })],
      ['beside a request-scoped global pipe', () => ({ providers: [orders(LimitGuard), scopedPipe, Prices] })],
    ])('runs %s', async (_, metadata) => {
      expect(await deliver(metadata(), [9, 2], { globalEnhancers: ['pipes', 'guards'] }, 1)).toEqual([2]);
    });

    it('is refused on a value provider, even if Nest has made it for another class', async () => {
      @UseGuards(LimitGuard)
      class Other {}
      const providers = [Other, Prices, { provide: 'orders', useValue: new (orders(LimitGuard))() }];
      await expect(deliver({ providers }, [])).rejects.toThrow('Orders.on: Nest has not made LimitGuard');
    });
  });

  it('runs a durable global filter', async () => {
    const tree = ContextIdFactory.create();
    ContextIdFactory.apply({ attach: (contextId) => (info) => (info.isTreeDurable ? tree : contextId) });
    class Notes {
      catch = (error) => of(got.add(error.message));
    }
    class Orders {
      @AmqpSubscribe({ queue }) on() {
        throw new Error('no');
      }
    }
    const providers = [Orders, { provide: APP_FILTER, useClass: Notes, scope: Scope.REQUEST, durable: true }];
    expect(await deliver({ providers }, [1], { globalEnhancers: ['filters'] })).toEqual(['no']);
  });

  it('keeps one durable provider for each tenant', async () => {
    const trees = { a: ContextIdFactory.create(), b: ContextIdFactory.create() };
    ContextIdFactory.apply({
      attach: (contextId, { data: tenant }: any) => ({
        resolve: (info) => (info.isTreeDurable ? trees[tenant] : contextId),
        payload: { tenant },
      }),
    });
    @Injectable({ scope: Scope.REQUEST, durable: true })
    class Orders {
      calls = 0;
      constructor(@Inject(REQUEST) private readonly request) {}
      @AmqpSubscribe({ queue, concurrency: 1 }) on() {
        got.add(`${this.request.tenant}${++this.calls}`);
      }
    }
    expect(await deliver({ providers: [Orders] }, ['a', 'b', 'a'])).toEqual(['a1', 'b1', 'a2']);
  });
});
