import { mkdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import AxeBuilder from '@axe-core/playwright';
import { AmqpOutbox, AmqpOutboxModule, postgres } from 'nestjs-amqp-kit/outbox';
import type { Page } from 'playwright-core';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { orders, SESSION, startConsole } from '../support/console.js';
import { describeDatabase, inTransaction, pool, uniqueSchema } from '../support/database.js';
import { FaultProxy } from '../support/fault-proxy.js';
import { button, eventually, link, newPage, open, region, sees } from './browser.js';

const MARKUP = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>`;
const LOOKS = [
  { name: 'light', colorScheme: 'light', width: 1360, rules: ['wcag2a', 'wcag2aa'] },
  { name: 'dark', colorScheme: 'dark', width: 1360, rules: ['color-contrast'] },
  { name: 'phone', colorScheme: 'light', width: 375, rules: ['scrollable-region-focusable'] },
] as const;

/** In each look, the screen fits the width and breaks no rule of WCAG AA. `SCREENSHOTS` names a folder for pictures. */
async function checkLooks(page: Page, screen: string) {
  for (const { name, colorScheme, width, rules } of LOOKS) {
    await page.setViewportSize({ width, height: 900 });
    await page.emulateMedia({ colorScheme, reducedMotion: 'reduce' });
    await page.locator(`html[data-theme=${colorScheme}]`).waitFor();
    await eventually(
      async () => (await page.evaluate('document.documentElement.scrollWidth')) === width,
      `${screen} to fit`,
    );
    const axe = new AxeBuilder({ page }).setLegacyMode().options({ preload: false, runOnly: rules });
    const { violations } = await axe.analyze();
    expect(
      violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${screen}, ${name}, ${id}: ${html}`)),
    ).toEqual([]);
    if (!process.env.SCREENSHOTS) continue;
    mkdirSync(process.env.SCREENSHOTS, { recursive: true });
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${screen}-${name}.png`), caret: 'initial' });
  }
  await page.setViewportSize({ width: LOOKS[0].width, height: 900 });
}

describeBroker('the page', () => {
  it(`shows a message's markup as text, and is accessible in light, in dark and on a phone`, async () => {
    const [outer, spare] = [uniqueName('outer'), uniqueName('spare')];
    const exchanges = [{ name: outer, alternateExchange: spare }, spare];
    const bindings = [{ exchange: spare, toExchange: outer, routingKey: 'circle' }];
    const scene = await startConsole({ root: { topology: { exchanges, bindings } } });
    const payload = { error: `${MARKUP} \u202egnp.exe`, [MARKUP]: 'x'.repeat(400) };
    await scene.park([payload], { headers: { [MARKUP]: MARKUP }, messageId: MARKUP }, `order.${MARKUP}`);
    const page = await open(scene.url);
    await link(page, `1 parked in ${scene.queue}`).waitFor();
    await checkLooks(page, 'overview');

    await link(page, 'Topology').click();
    for (const text of ['order.#', 'Billing.charge', 'circle', '(unrouted)'])
      await sees(page.locator('svg text'), text);
    await checkLooks(page, 'topology');

    await link(page, `1 parked in ${scene.queue}`).click();
    await sees(region(page, 'By error'), `${MARKUP} \\u{202e}gnp.exe`);
    await checkLooks(page, 'parked');
    expect(await page.locator('#root :is(img, script)').count()).toBe(0);

    await link(page, `order.${MARKUP}`).click();
    for (const part of ['Failure', 'Headers', 'Properties']) await sees(region(page, part), MARKUP);
    await sees(region(page, 'Payload'), '<img src=x');
    await checkLooks(page, 'message');
    expect(await page.locator('#root :is(img, script)').count()).toBe(0);
    expect(await page.title()).toBe(`order.${MARKUP} · AMQP console`);

    await button(page, 'Edit and replay').click();
    const shown = await page.getByRole('dialog').getByLabel('Payload').inputValue();
    expect([JSON.parse(shown), shown.includes('\u202e')]).toEqual([payload, false]);
    await checkLooks(page, 'editor');
  });

  it('works by keyboard alone, and remembers the theme', async () => {
    const scene = await startConsole();
    await scene.park(orders(2));
    scene.bank.isUp = true;
    const page = await open(scene.url);
    const hasFocus = async (target: any) => (await target.and(page.locator(':focus')).count()) > 0;
    const press = async (target: any) => {
      await target.waitFor();
      for (let tabs = 0; !(await hasFocus(target)); tabs++) {
        expect(tabs).toBeLessThan(15);
        await page.keyboard.press('Tab');
      }
      await page.keyboard.press('Enter');
    };
    await press(button(page, 'Switch to the dark theme'));
    await page.reload();
    await page.locator('html[data-theme=dark]').waitFor();
    await press(button(page, 'Skip to the content'));
    await press(link(page, `2 parked in ${scene.queue}`));
    await press(button(page, 'Purge all 2'));
    await page.getByRole('dialog').waitFor();
    expect(await hasFocus(button(page, 'Cancel'))).toBe(true);
    await page.keyboard.press('Escape');
    await eventually(() => hasFocus(button(page, 'Purge all 2')), 'the focus to return');
    await press(button(page, 'Replay this group'));
    await press(button(page, 'Replay 2 messages'));
    await sees(page, 'Nothing is parked');
    await eventually(() => scene.handled.length === 2, 'both orders');
  });

  it('says when the broker is down, a breaker is open or the user is signed out, and recovers', async () => {
    const proxy = await FaultProxy.start(brokerUrl);
    try {
      const root = { url: proxy.url, reconnect: { fastDelayMs: 20, maxDelayMs: 50 } };
      const scene = await startConsole({ root, handler: { breaker: { failures: 1, openMs: 600_000 } } });
      const page = await open(`${scene.url}#/queue?queue=${scene.queue}`);
      await sees(page.getByRole('main'), 'consuming');

      proxy.refuse();
      proxy.cut();
      await sees(page.getByRole('alert'), `The broker at amqp://127.0.0.1:${proxy.port} can't be reached`);
      expect(await region(page, 'On the broker').getByRole('definition').allInnerTexts()).toEqual(['–', '–', '–', '–']);
      await checkLooks(page, 'queue-down');
      await link(page, 'Parked messages').click();
      await sees(page, `Couldn't read the parked messages`);

      proxy.accept();
      await page.getByText(`can't be reached`).waitFor({ state: 'detached' });
      await button(page, 'Try again').click();
      await sees(page, 'Nothing is parked');

      await scene.publisher.publish(scene.queue, 'order.eu', { id: 1 });
      await link(page, 'Overview').first().click();
      await sees(page.getByRole('row', { name: scene.queue }), 'breaker open');
      expect(await button(page, /^Resume/).count()).toBe(0);

      await page.context().clearCookies({ name: SESSION.name });
      await sees(page.getByRole('alert'), 'You are no longer signed in');
      await scene.app.close();
    } finally {
      await proxy.close();
    }
  });

  it('has states for loading, for an app without queues, for a wrong link and for an app that has gone', async () => {
    const scene = await startConsole({ handler: null! });
    const page = await newPage(scene.url);
    const held = new Promise<any>((resolve) => page.route('**/api/overview', resolve, { times: 1 }));
    await page.goto(scene.url);
    await page.getByRole('status', { name: 'Loading' }).waitFor();
    await (await held).continue();
    await sees(page, 'No queues yet');
    await page.goto(`${scene.url}#/parked?queue=gone`);
    await sees(page, 'There is no such queue here');
    await scene.app.close();
    await sees(page.getByRole('alert'), `The server doesn't answer`);
  });

  it('offers no change when it is read-only', async () => {
    const scene = await startConsole({ readOnly: true });
    await scene.park(orders(1));
    const page = await open(scene.url);
    const changes = button(page, /Replay|Purge|Pause|Edit/);
    for (const next of [`1 parked in ${scene.queue}`, 'order.eu', 'Export this message']) {
      await link(page, next).waitFor();
      expect(await changes.count()).toBe(0);
      await link(page, next).click();
    }
    await eventually(() => scene.audit().some((line) => /export.*is done/.test(line)), 'the export');
  });

  it(`refuses another site's page, though the browser sends it the user's cookie and CORS is open`, async () => {
    const scene = await startConsole();
    await scene.park(orders(1));
    const site = createServer((_, response) => response.end('Another site'));
    await new Promise<void>((resolve) => site.listen(0, '127.0.0.1', resolve));
    const page = await (await newPage(scene.url)).context().newPage();
    await page.goto(`http://127.0.0.1:${(site.address() as any).port}`).finally(() => site.close());

    const body = JSON.stringify({ connection: 'default', queue: scene.queue, filter: {}, limit: 1 });
    const request = JSON.stringify({ method: 'POST', credentials: 'include', body });
    expect(await page.evaluate(`fetch('${scene.url}/api/purge', ${request}).then(({ status }) => status)`)).toBe(403);
    expect(scene.audit()).toEqual([expect.stringContaining(`Refused 'purge' for on-call`)]);
    expect(await scene.parked()).toBe(1);
  });

  describeDatabase('with an outbox', () => {
    it('lists its failed messages, and retries and discards them', async () => {
      const options = { database: postgres(pool), schema: uniqueSchema(), relay: { retryDelaysMs: [] } };
      const scene = await startConsole({ imports: [AmqpOutboxModule.forRoot(options)] });
      const outbox = scene.app.get(AmqpOutbox);
      await inTransaction(async (client) => {
        for (const messageId of ['first', 'second'])
          await outbox.in(client).publish(scene.queue, 'refund.made', {}, { messageId });
      });
      await eventually(async () => (await outbox.stats()).failed === 2, 'both to fail');
      const page = await open(scene.url);
      await link(page, 'Failed messages').click();
      await sees(region(page, 'Failed messages'), 'UNROUTABLE');
      await checkLooks(page, 'outbox');

      const refunds: unknown[] = [];
      const binding = { exchange: scene.queue, routingKey: 'refund.#', queue: { temporary: true } };
      await scene.connection.subscribe(binding, (_, context) => refunds.push(context.properties.messageId));
      await button(page, 'Discard first').click();
      await button(page, 'Discard it').click();
      await button(page, 'Retry second').click();
      await sees(page, 'No message has failed');
      await eventually(() => refunds.length > 0, 'the refund');
      expect(refunds).toEqual(['second']);
      await link(page, 'Activity').click();
      await sees(page.getByRole('row', { name: 'Discard' }), 'Discarded 1 message');
      await checkLooks(page, 'activity');
    });
  });
});
