import { Injectable } from '@nestjs/common';
import { AmqpPublisher, AmqpRpc, AmqpRpcClient, AmqpSubscribe } from 'nestjs-amqp-kit';
import { AsyncLocalStorage } from 'node:async_hooks';
import { startApp } from '../../support/app.js';
import { driver } from '../../support/driver.js';
import { alwaysFails, range } from '../../support/handlers.js';
import { MIN_MESSAGES } from '../harness/ledger.js';
import { report } from '../harness/report.js';
import { afterScenario, briefly, newLedger, QUEUE_TYPES, subscriptionOf, theBroker } from '../harness/stage.js';

const TENANTS = 200;
const tenantOf = (n: number) => `tenant ${n % TENANTS}`;

describe.each(QUEUE_TYPES)('on a %s queue, tenants', (type) => {
  it('are interleaved through publishes, retries, batches and requests', async () => {
    const [{ url }, ledger] = [await theBroker(), newLedger([50])];
    const [requests, batches] = ['requests', 'batches'].map((name) => `${ledger.route.queue}.${name}`);
    const store = new AsyncLocalStorage();
    afterScenario(() => store.disable());
    const wrong: unknown[] = [];
    const check = (where: string, seen: unknown, expected: unknown) =>
      seen === expected || wrong.push([where, seen, expected]);

    @Injectable()
    class Service {
      constructor(
        private readonly publisher: AmqpPublisher,
        private readonly rpc: AmqpRpcClient,
      ) {}

      @AmqpSubscribe(subscriptionOf(ledger, { type }))
      async first({ n }, { attempt }) {
        await briefly();
        check('handler', store.getStore(), tenantOf(n));
        if (n % 7 === 0 && attempt === 1) alwaysFails();
        check('reply', await this.rpc.request('', requests, n), `${tenantOf(n)} ${tenantOf(n)}`);
        await new Promise((complete, error) => {
          const next = () => check('confirm', store.getStore(), tenantOf(n));
          this.publisher.sendToQueue(batches, n).subscribe({ next, complete, error });
        });
      }

      @AmqpRpc({ queue: requests })
      answer(_, { headers }) {
        return `${store.getStore()} ${headers['x-request-id']}`;
      }

      @AmqpSubscribe({ queue: { name: batches, type }, batch: { size: 10, waitMs: 20 } })
      last(numbers: number[], contexts) {
        numbers.forEach((n, index) => {
          check('store header', contexts[index].headers['x-tenant'], tenantOf(n));
          check('propagated header', contexts[index].headers['x-request-id'], tenantOf(n));
        });
        ledger.handled.push(...numbers);
      }
    }
    const middleware = {
      publish: (message) => void (message.headers['x-tenant'] = store.getStore()),
      consume({ context }, next) {
        check('start', store.getStore(), undefined);
        store.enterWith(context.headers['x-tenant']);
        return next();
      },
    };
    const options = { url, driver, middleware: [middleware], propagate: ['x-request-id'] };
    const { app, publisher } = await startApp(options, { providers: [Service] });

    const publish = (n: number) => ledger.publish(publisher, { options: { headers: { 'x-request-id': tenantOf(n) } } });
    await Promise.all(range(MIN_MESSAGES).map((n) => store.run(tenantOf(n), publish, n)));

    const accounts = await ledger.account({ url, stop: () => app.close() });
    expect(wrong.slice(0, 5)).toEqual([]);
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    report(
      `${TENANTS} tenants through retries, requests and batches, ${type} queue`,
      accounts,
      'no store or header went astray',
    );
  });
});
