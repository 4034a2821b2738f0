import { Controller } from '@nestjs/common';
import { MessagePattern } from '@nestjs/microservices';
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Observable } from 'rxjs';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { alwaysFails, range, startJobs } from '../support/handlers.js';
import { inbox } from '../support/inbox.js';
import { newClient, startServer } from '../support/microservice.js';

const tenant = new AsyncLocalStorage<string>();
afterAll(() => tenant.disable());

/** Runs `start` once for each tenant, and gives the store that each one's callbacks saw. */
function storesSeen(start: () => Observable<unknown>) {
  const subscribe = () =>
    new Promise((resolve) => {
      const stores = new Set();
      const see = () => stores.add(tenant.getStore());
      start().subscribe({ next: see, error: () => resolve([...see()]), complete: () => resolve([...see()]) });
    });
  return Promise.all(['A', 'B'].map((name) => tenant.run(name, subscribe)));
}

describeBroker('async context', () => {
  it('gives a handler none of the store in which it was subscribed or resumed', async () => {
    const { connection, publisher } = await startApp(NO_RETRIES);
    const [queue, seen] = [uniqueName('context'), inbox()];
    const handler = () => seen.add(tenant.getStore());
    const subscription = await tenant.run('A', () => connection.subscribe({ queue }, handler));
    await tenant.run('B', () => publisher.sendToQueue(queue, 1));
    await seen.received(1);
    await subscription.pause();
    await tenant.run('C', () => subscription.resume());
    await publisher.sendToQueue(queue, 2);

    expect(await seen.received(2)).toEqual([undefined, undefined]);
  });

  it.each([
    ['one after another', { concurrency: 1 }, 6],
    ['side by side', {}, 6],
    ['by key', { orderBy: () => tenant.enterWith('from orderBy') }, 6],
    ['in batches', { batch: { size: 2, waitMs: 1_000 } }, 3],
  ])('keeps a store set with enterWith from other calls: %s', async (_, options, calls) => {
    const [queue, seen] = [uniqueName('context'), inbox()];
    const handler = (payload) => {
      seen.add(tenant.getStore());
      tenant.enterWith(String(payload));
      return payload % 2 ? Promise.resolve() : undefined;
    };
    const { publisher } = await startJobs({ queue, ...options }, handler, NO_RETRIES);
    await Promise.all(range(6).map((index) => publisher.sendToQueue(queue, index)));

    expect(await seen.received(calls)).toEqual(range(calls).map(() => undefined));
  });

  it('starts a retry in place without the store of the attempt before', async () => {
    const [queue, seen] = [uniqueName('context'), inbox()];
    const handler = () => {
      seen.add(tenant.getStore());
      tenant.enterWith('A');
      alwaysFails();
    };
    const { publisher } = await startJobs({ queue, retry: { delaysMs: [1], inPlace: true } }, handler, NO_RETRIES);
    await publisher.sendToQueue(queue, 1);

    expect(await seen.received(2)).toEqual([undefined, undefined]);
  });

  it("reports each publish and request in its own caller's context", async () => {
    const queue = uniqueName('context');
    const { publisher, rpc } = await startApp({ topology: { queues: [queue] } });
    const starts = [
      () => publisher.sendToQueue(queue, 1),
      () => publisher.publish(uniqueName('missing'), 'key', 1),
      () => publisher.publishAll([{ exchange: '', routingKey: queue, payload: 1 }]),
      () => rpc.request('', queue, 1, { timeoutMs: 20 }),
      () => rpc.requestStream('', queue, 1, { timeoutMs: 20 }),
    ];

    for (const start of starts) expect(await storesSeen(start)).toEqual([['A'], ['B']]);
  });

  it("reports the transport's emit and send in their own caller's context, and runs its handlers in none", async () => {
    const [queue, seen] = [uniqueName('context'), inbox()];
    @Controller()
    class Sums {
      @MessagePattern('sum')
      sum() {
        seen.add(tenant.getStore());
        tenant.enterWith('server');
        return 3;
      }
    }
    await tenant.run('boot', () => startServer({ queue }, { controllers: [Sums] }));
    const client = newClient({ queue });

    expect(await storesSeen(() => client.emit('sum', 1))).toEqual([['A'], ['B']]);
    expect(await storesSeen(() => client.send('sum', 1))).toEqual([['A'], ['B']]);
    expect(await seen.received(4)).toEqual(range(4).map(() => undefined));
  });
});
