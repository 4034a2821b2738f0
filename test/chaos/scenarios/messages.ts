import { MIN_MESSAGES } from '../harness/ledger.js';
import { seededRandom } from '../harness/random.js';
import { count, report } from '../harness/report.js';
import { BROKER_MAX_BODY_BYTES, newLedger, onBroker, startConsumer, theBroker } from '../harness/stage.js';

describe('among the messages', () => {
  it('every one makes its handler throw', async () => {
    const { url } = await theBroker();
    const ledger = newLedger([50, 100]);
    let calls = 0;
    const app = await startConsumer(ledger, { url }, {}, () => {
      calls++;
      throw new Error('it always fails');
    });
    const [startedAt, linesBefore] = [performance.now(), app.logs.length];
    await ledger.publishMany(app.publisher);

    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ queued: [], duplicates: 0 });
    expect(accounts.parked).toHaveLength(MIN_MESSAGES);
    expect(calls).toBe(3 * MIN_MESSAGES);
    // In ten seconds: ten lines on retries, ten on parking, and one on each for the rest.
    const lines = app.logs.length - linesBefore;
    expect(lines).toBeLessThanOrEqual(22 * Math.ceil((performance.now() - startedAt) / 10_000));
    report('A handler that always throws', accounts, `${count(calls)} calls, ${lines} log lines`);
  });

  /** Publishes each of `bad` at a random point of the traffic. */
  async function amidTraffic(bad: object[]) {
    const { url } = await theBroker();
    const [ledger, random] = [newLedger(), seededRandom()];
    const app = await startConsumer(ledger, { url });
    const outcomes = await ledger.amidTraffic(app.publisher, async () => {
      const settling: Promise<string>[] = [];
      for (const message of bad) {
        await ledger.progress(random.between(1, 500));
        void ledger.publishMany(app.publisher, 50);
        settling.push(ledger.publish(app.publisher, message));
        void ledger.publishMany(app.publisher, 50);
      }
      return Promise.all(settling);
    });
    expect(app.connection.stats().reconnects).toBe(0);
    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    return { outcomes, accounts };
  }

  it('some go to a missing exchange', async () => {
    const { outcomes, accounts } = await amidTraffic(Array(10).fill({ exchange: 'missing' }));
    expect(outcomes).toEqual(Array(10).fill('NOT_FOUND'));
    expect(accounts.failed).toEqual({ NOT_FOUND: 10 });
    expect(accounts.duplicates).toBe(0);
    report('10 publishes to a missing exchange', accounts);
  });

  it('some go to more exchanges than there may be senders', async () => {
    const broker = await theBroker();
    const ledger = newLedger();
    const app = await startConsumer(ledger, { url: broker.url });
    const exchanges = Array.from({ length: 400 }, (_, index) => `${ledger.route.exchange}.${index}`);
    await onBroker(broker.url, async (channel) => {
      for (const exchange of exchanges) {
        await channel.assertExchange(exchange, 'fanout', { durable: false });
        await channel.bindExchange(ledger.route.exchange, exchange, '');
      }
    });
    for (let round = 0; round < 2; round++) {
      const spread = Array.from({ length: MIN_MESSAGES / 2 }, (_, index) => exchanges[index % exchanges.length]);
      await Promise.all(spread.map((exchange) => ledger.publish(app.publisher, { exchange })));
    }

    const connections = JSON.parse(await broker.ctl('list_connections', 'channels', '--formatter', 'json'));
    const channels = Math.max(...connections.map((connection) => connection.channels));
    // The senders, one for copies, and one for declaring.
    expect(channels).toBeLessThanOrEqual(256 + 2);
    const accounts = await ledger.account({ url: broker.url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [], duplicates: 0 });
    expect(accounts.failed).toEqual({});
    report('Publishes spread over 400 exchanges', accounts, `${channels} channels left open`);
  });

  it(`some are over the broker's size limit`, async () => {
    // Only the broker knows that its limit is lower than usual. The last one is over the app's own as well.
    const sizes = [...Array(4).fill(BROKER_MAX_BODY_BYTES), 16 * 1024 * 1024];
    const { outcomes, accounts } = await amidTraffic(sizes.map((size) => ({ padding: 'x'.repeat(size) })));
    expect(outcomes).toEqual(Array(5).fill('INVALID_MESSAGE'));
    expect(accounts.failed).toEqual({ INVALID_MESSAGE: 5 });
    report(`5 bodies over the broker's size limit`, accounts);
  });
});
