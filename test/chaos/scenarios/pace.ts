/** A subscription is slowed or stopped on purpose. */
import { Child } from '../harness/child.js';
import { ms, report } from '../harness/report.js';
import {
  addBacklog,
  newLedger,
  QUEUE_TYPES,
  startConsumer,
  startProxy,
  subscriptionOf,
  theBroker,
} from '../harness/stage.js';

describe.each(QUEUE_TYPES)('a %s queue', (type) => {
  it('is under a rate limit, across a reconnect', async () => {
    const [{ url }, ledger] = [await theBroker(), newLedger()];
    const proxy = await startProxy(url);
    const [max, perMs] = [500, 1_000];
    const starts: number[] = [];
    const work = () => starts.push(performance.now());
    const app = await startConsumer(ledger, { url: proxy.url }, { type, rateLimit: { max, perMs } }, work);
    await addBacklog(ledger, app);
    await ledger.progress(2_000);
    proxy.cut();

    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    const windowsMs = starts.slice(max).map((start, index) => start - starts[index]);
    expect(Math.min(...windowsMs)).toBeGreaterThanOrEqual(perMs);
    const share = (100 * perMs * windowsMs.length) / windowsMs.reduce((sum, one) => sum + one);
    report(
      `\`rateLimit\` over a backlog and a cut, ${type} queue`,
      accounts,
      `${share.toFixed(1)}% of the rate; no window over it`,
    );
  });

  it.each([
    ['its breaker is open', { breaker: { failures: 1, openMs: 300_000 } }, 'outage'],
    ['it is paused by a 429', {}, 'pause'],
    ['it is rate-limited', { rateLimit: { max: 1, perMs: 300_000 }, prefetch: 32 }, undefined],
  ])('gets SIGTERM while %s', async (state, options, fails) => {
    const [{ url }, ledger] = [await theBroker(), newLedger()];
    const publisher = await startConsumer(ledger, { url, consume: false }, { type });
    await ledger.publishMany(publisher.publisher);
    // Far beyond the wait for the child's end, so that a drain which waits fails.
    const module = { url, shutdownTimeoutMs: 600_000 };
    const child = new Child(ledger, { module, subscription: subscriptionOf(ledger, { type, ...options }), fails });
    await child.notes('booted');
    await child.notes('started');
    const signalledAt = performance.now();
    expect(await child.kill('SIGTERM')).toBe('SIGTERM');
    const drainMs = performance.now() - signalledAt;

    const attempts = new Set();
    const app = await startConsumer(ledger, { url }, { type }, (_, { attempt }) => attempts.add(attempt));
    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [], duplicates: 0 });
    expect([...attempts]).toEqual([1]);
    report(`SIGTERM while ${state}, ${type} queue`, accounts, `signal to exit: ${ms(drainMs)}; no attempt used`);
  });
});
