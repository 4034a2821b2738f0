import { Inject, Injectable, Module, Scope, UseGuards } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { AmqpRpc, AmqpSubscribe } from 'nestjs-amqp-kit';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { handlers, inbox } from '../support/inbox.js';
import { useObserver } from '../support/observer.js';

describeBroker('a lazily loaded module', () => {
  const observer = useObserver();

  function moduleOf(metadata) {
    @Module(metadata)
    class Lazy {}
    return Lazy;
  }

  it('has its handlers and those of its imports consume, once, with their scopes and guards', async () => {
    const [eager, imported, own] = ['eager', 'imported', 'own'].map(uniqueName);
    const seen = inbox();

    @Injectable()
    class OnlyEven {
      canActivate = (host) => host.switchToRpc().getData() % 2 === 0;
    }
    @Injectable({ scope: Scope.REQUEST })
    class Prices {
      constructor(@Inject('rate') private readonly rate: number) {}

      @AmqpRpc({ queue: own })
      @UseGuards(OnlyEven)
      quote(km: number) {
        return km * this.rate;
      }
    }
    const Eager = moduleOf({ providers: [handlers({ eager: [{ queue: eager }] })] });
    const Imported = moduleOf({ providers: [handlers({ imported: [{ queue: imported }, seen.add] })] });
    const Lazy = moduleOf({
      imports: [Eager, Imported],
      providers: [Prices, { provide: 'rate', useFactory: async () => 3 }],
    });

    const { app, connection, publisher, rpc } = await startApp(NO_RETRIES, { imports: [Eager] });
    const load = () => app.get(LazyModuleLoader).load(() => Lazy);
    await Promise.race([load(), load()]);
    expect(await observer.consumers(own)).toBe(1);
    await load();

    expect(Object.keys(connection.stats().subscriptions).sort()).toEqual([
      'Handlers.eager',
      'Handlers.imported',
      'Prices.quote',
    ]);
    await publisher.sendToQueue(imported, 1);
    expect(await seen.received(1)).toEqual([1]);
    expect(await rpc.request('', own, 2)).toBe(6);
    await expect(rpc.request('', own, 1)).rejects.toMatchObject({ code: 'RPC_REMOTE' });
  });

  it('can be loaded during the boot', async () => {
    const queue = uniqueName('lazy');
    const Lazy = moduleOf({ providers: [handlers({ run: [{ queue }] })] });
    @Injectable()
    class Plugins {
      constructor(private readonly loader: LazyModuleLoader) {}

      async onModuleInit() {
        await this.loader.load(() => Lazy);
      }
    }
    await startApp(NO_RETRIES, { providers: [Plugins] });
    expect(await observer.consumers(queue)).toBe(1);
  });

  it.each([
    ['a wrong option', { queu: 'x' }, 'Mixed.bad: queu is not an option'],
    ['no queue', {}, 'Mixed.bad: queue is required'],
  ])('fails every load for a handler with %s, and starts none', async (_, options, problem) => {
    const queue = uniqueName('lazy');
    class Mixed {
      @AmqpSubscribe({ queue })
      good() {}

      @AmqpSubscribe(options)
      bad() {}
    }
    const Lazy = moduleOf({ providers: [Mixed] });
    const { app, connection } = await startApp(NO_RETRIES);
    const load = () => app.get(LazyModuleLoader).load(() => Lazy);
    await expect(load()).rejects.toThrow(problem);
    await expect(load()).rejects.toThrow(problem);
    expect(connection.stats().subscriptions).toEqual({});
  });
});
