import { Logger } from '@nestjs/common';
import { AmqpConnection, AmqpDeadLetters, AmqpPublisher } from 'nestjs-amqp-kit';
import { recordingLogger, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { range } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { post, serve } from './loopback.js';
import { runRecipe, startRecipe } from './recipe.js';

const unique = (...names: string[]) => Object.fromEntries(names.map((name) => [name, uniqueName(name)]));

describeBroker('a request id and a tenant with nestjs-cls', () => {
  const recipe = { page: 'request-context', names: unique('shop', 'billing', 'shipping') };

  it('reach the second handler of their own request, among many', async () => {
    const { app, lines } = await startRecipe(recipe);
    expect(lines('These global enhancers')).toEqual([
      expect.stringContaining('guards (Object), interceptors (Object)'),
    ]);
    const url = `${await app.getUrl()}/orders`;
    await Promise.all(
      range(30).map((n) => post(url, { id: `${n}` }, { 'x-tenant': `t${n}`, 'x-request-id': `r${n}` })),
    );

    await until(() => lines('Shipping').length === 30, 'all orders');
    expect(new Set(lines('Shipping'))).toEqual(new Set(range(30).map((n) => `Shipping ${n} for t${n}, request r${n}`)));
  });

  it('are read from bytes too, and not inherited by a message without them', async () => {
    const { app, lines } = await startRecipe(recipe);
    const headers = { 'x-tenant': Buffer.from('north'), 'x-request-id': 'r1' };
    await app.get(AmqpPublisher).publish(recipe.names.shop, 'order.created', { id: '1' }, { headers });
    await until(() => lines('Shipping').length === 1, 'the first order');
    await app.get(AmqpPublisher).publish(recipe.names.shop, 'order.created', { id: '2' });
    await until(() => lines('Shipping').length === 2, 'the second order');

    expect(lines('Shipping')).toEqual([
      'Shipping 1 for north, request r1',
      expect.stringMatching(/^Shipping 2 for undefined, request [\da-f-]{36}$/),
    ]);
  });
});

describeBroker('calling a rate-limited API', () => {
  const recipe = { page: 'rate-limited-api', names: unique('mails') };
  /** The server's clock is an hour behind. */
  const asDate = () => {
    const now = Date.now() - 3_600_000;
    return { date: new Date(now).toUTCString(), 'retry-after': new Date(now + 2_000).toUTCString() };
  };

  it.each([
    ['seconds', 2_000, () => ({ 'retry-after': '2' })],
    ['a date', 2_000, asDate],
  ])('makes no call during a Retry-After in %s, and parks only the refused mail', async (_, waitMs, headersOf) => {
    const requests: { to: string; key: unknown; at: number }[] = [];
    const host = await serve((body, response, request) => {
      const { to } = JSON.parse(body.toString());
      requests.push({ to, key: request.headers['idempotency-key'], at: performance.now() });
      if (requests.length === 1) response.writeHead(429, headersOf()).end('Slow down');
      else response.writeHead(to === 'nobody' ? 422 : 202).end();
    });
    const { app } = await startRecipe(recipe, { MAIL_API: `http://${host}` });
    const send = (to: string) => app.get(AmqpPublisher).sendToQueue(recipe.names.mails, { to });
    const counts = () => app.get(AmqpConnection).stats().subscriptions['Mailer.send'];

    const { messageId } = await send('ann');
    await until(() => counts().retried === 1, 'the 429');
    await Promise.all(['bob', 'nobody'].map(send));
    await until(() => counts().handled === 2 && counts().parked === 1, 'all three mails');

    expect(requests[1].at - requests[0].at).toBeGreaterThanOrEqual(waitMs);
    expect(requests.map(({ to }) => to).sort()).toEqual(['ann', 'ann', 'bob', 'nobody']);
    expect(requests.filter(({ to }) => to === 'ann').map(({ key }) => key)).toEqual([messageId, messageId]);
  });

  it('waits a sensible time whatever Retry-After holds', async () => {
    const { retryAfterMs } = await runRecipe(recipe);
    const waits = ['0', '1.5', '999999', 'soon', 'Wed, 21 Oct 2015 07:28:00 GMT'].map((value) =>
      retryAfterMs(new Headers({ 'retry-after': value })),
    );
    expect(waits).toEqual([1_000, 1_500, 3_600_000, 5_000, 1_000]);
    expect([retryAfterMs(new Headers()), retryAfterMs(new Headers(asDate()))]).toEqual([5_000, 2_000]);
  });
});

describeBroker('web and worker pods', () => {
  it('queue a job on a healthy web pod before any worker has run, and handle it on the worker', async () => {
    const recipe = { page: 'web-and-workers', names: unique('report-jobs') };
    const start = async (ROLE: string) => (await runRecipe(recipe, { ROLE, HOST: '127.0.0.1', PORT: '0' })).app;
    const statsOf = (app) => app.get(AmqpConnection).stats().subscriptions['Reports.render'];
    Logger.overrideLogger(recordingLogger().logger);

    const web = await start('web');
    const url = await web.getUrl();
    expect((await post(`${url}/reports`, { month: 'May' })).status).toBe(202);
    for (const probe of ['ready', 'live']) expect((await fetch(`${url}/health/${probe}`)).status).toBe(200);

    const worker = await start('worker');
    await until(() => statsOf(worker).handled === 1, 'the report');
    expect(statsOf(web)).toMatchObject({ state: 'disabled', handled: 0 });
  });
});

describeBroker(`changing a message's schema`, () => {
  const [BEFORE, BOTH, HANDLER, PUBLISH_NEW, ONLY_NEW, REPLAY] = range(6);
  const names = unique('invoices', 'ledger');
  const recipe = (...blocks: number[]) => ({ page: 'changing-a-schema', names, blocks });

  /** A replica from before the change, which leaves one message in the queue. */
  async function queueOldInvoice() {
    const { InvoiceIssued } = await runRecipe(recipe(BEFORE));
    const old = await startApp({ consume: false });
    await old.connection.subscribe(InvoiceIssued, { queue: names.ledger }, () => undefined);
    await old.publisher.publish(InvoiceIssued, { id: 'old', euros: 19.99 });
  }

  it('gives the handler the new shape of a queued old message and of a new one', async () => {
    await queueOldInvoice();
    const { app, scope, lines } = await startRecipe(recipe(BEFORE, BOTH, HANDLER));
    await runRecipe(recipe(PUBLISH_NEW), {}, { ...scope, publisher: app.get(AmqpPublisher) });

    await until(() => lines('Booked').length === 2, 'both invoices');
    expect(lines('Booked')).toEqual(['Booked old: 1999 cents in EUR', 'Booked new: 1999 cents in CHF']);
  });

  it('parks an old message if its shape is dropped too early, and books it on a replay', async () => {
    await queueOldInvoice();
    const early = await startRecipe(recipe(BEFORE, BOTH, ONLY_NEW, HANDLER));
    await until(() => early.app.get(AmqpConnection).stats().subscriptions['Ledger.book'].parked === 1, 'the parking');
    await early.app.close();

    const { app, lines } = await startRecipe(recipe(BEFORE, BOTH, HANDLER));
    await runRecipe(recipe(REPLAY), {}, { deadLetters: app.get(AmqpDeadLetters) });
    await until(() => lines('Booked').length > 0, 'the replay');
    expect(lines('Booked')).toEqual(['Booked old: 1999 cents in EUR']);
  });
});
