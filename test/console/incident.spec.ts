import { readFileSync } from 'node:fs';
import { typed } from 'nestjs-amqp-kit';
import { describeBroker } from '../support/broker.js';
import { orders, PLATFORMS, startConsole } from '../support/console.js';
import { button, eventually, link, open, region, sees } from './browser.js';

describeBroker('an incident', () => {
  it.each(PLATFORMS)('is worked through on %s, behind a global prefix', async (platform) => {
    const scene = await startConsole({ platform, prefix: 'internal/api', root: { sideQueues: { type: 'quorum' } } });
    const { queue, handled } = scene;
    const page = await open(scene.url);
    const dialog = page.getByRole('dialog');
    const group = (error: string) => region(page, 'By error').getByRole('listitem').filter({ hasText: error });
    await sees(page.getByRole('row', { name: queue }), 'consuming');

    // The bank goes down, and some orders are bad besides. The overview shows it without opening the dead queue.
    await scene.park(orders(40));
    await scene.park(orders(12, { error: 'A test order' }, 100), {}, 'order.test');
    const headers = { tenant: 'acme', stale: true, shard: typed('int16', 7) };
    const bad = Buffer.from('{"id":7,"account":9007199254740993,"amount":-5}');
    await scene.park([bad], { contentType: 'application/json', headers, messageId: 'bad-1' }, 'order.us');
    await scene.park(orders(2, { error: 'Try this one by hand' }, 200));
    await link(page, `55 parked in ${queue}`).waitFor();
    await page.getByRole('row', { name: queue }).getByRole('img', { name: 'Chart of parked' }).waitFor();
    expect(scene.audit()).toEqual([]);

    // Pause, so that no more are parked.
    await button(page, `Pause ${queue} on this replica`).click();
    await sees(page.getByRole('row', { name: queue }), 'paused');
    await scene.publisher.publish(queue, 'order.eu', { id: 300 });
    await eventually(async () => (await scene.connection.depth(queue)).ready === 1, 'the order to wait');

    // See what went wrong: groups, then pages and filters, then one message.
    await link(page, `55 parked in ${queue}`).click();
    await sees(page, '55 messages');
    expect(await region(page, 'By error').locator('.share').allInnerTexts()).toEqual(['40', '12', '2', '1']);
    await link(page, 'Newest').click();
    await sees(page, 'Page 3 of 3');
    expect(await region(page, 'Messages').getByRole('rowheader').count()).toBe(5);
    await page.getByLabel('Error contains').fill('ECONNREFUSED');
    await page.keyboard.press('Enter');
    await sees(page, '40 matching messages');
    await link(page, 'order.eu').first().click();
    await sees(page.getByRole('list', { name: 'Causes' }), 'Error [ECONNREFUSED]: connect failed');
    await sees(region(page, 'Failure'), 'at Billing.charge');

    // A colleague opens the same link.
    const colleague = await open(page.url().replace('/amqp#', platform === 'Express' ? '/amqp/#' : '/amqp#'));
    await sees(region(colleague, 'Payload'), '"amount"');

    // The bank is back. Resume, and replay that one as a trial.
    scene.bank.isUp = true;
    await link(page.getByRole('navigation', { name: 'Breadcrumb' }), queue).click();
    await button(page, 'Resume on this replica').click();
    await eventually(() => handled.length === 1, 'the waiting order');
    await button(colleague, 'Replay').click();
    await sees(colleague, '39 matching messages');
    await colleague.goBack();
    await sees(colleague, 'This message is no longer parked');
    await colleague.close();

    // Replay the group slowly, stop that, and replay the rest at full speed.
    await link(page, 'Parked messages').click();
    await button(group('The bank is down for order *'), 'Replay this group').click();
    await dialog.getByLabel('Messages per second').fill('0.5');
    await button(dialog, 'Replay 39 messages').click();
    await sees(page.getByRole('complementary', { name: 'Jobs' }), /^Replayed [1-9] of 39$/);
    await button(page, 'Stop').click();
    await sees(page, /^Stopped. Replayed \d+ messages?$/);
    await page.getByText('54 messages').waitFor({ state: 'detached' });
    await button(group('The bank is down'), 'Replay this group').click();
    await button(dialog, /^Replay [23]\d messages$/).click();
    await sees(page, '15 messages');
    await eventually(() => handled.length === 41, 'all the good orders');
    expect(new Set(handled.map(({ payload }) => payload.id)).size).toBe(41);

    // Fix the bad order. What isn't edited stays exactly as it was.
    await link(page, 'Order 7 has a negative amount').click();
    await sees(page, '1 matching message');
    await link(page, 'order.us').click();
    await sees(region(page, 'Payload'), '9007199254740993');
    await sees(region(page, 'Headers'), 'acme');
    await button(page, 'Edit and replay').click();
    const payload = dialog.getByLabel('Payload');
    const text = await payload.inputValue();
    await payload.fill(text.replace('-5', '5,'));
    await dialog.getByRole('button', { name: 'Replay the edited message', disabled: true }).waitFor();
    await payload.fill(text.replace('-5', '5'));
    await dialog.getByLabel('Headers').fill('{ "tenant": "acme", "shard": 7, "fixed-by": "on-call" }');
    await button(dialog, 'Replay the edited message').click();
    await sees(page, 'No parked message matches');
    const fixed = await eventually(() => handled[41], 'the fixed order');
    expect(fixed.body.toString().replace(/\s/g, '')).toBe('{"id":7,"account":9007199254740993,"amount":5}');
    expect(fixed).toMatchObject({
      routingKey: 'order.us',
      headers: { tenant: 'acme', shard: 7, 'fixed-by': 'on-call' },
    });
    expect(fixed.headers).not.toHaveProperty('stale');

    // Export the test orders, and purge them after a confirmation.
    await link(page, 'Clear the filters').click();
    const [download] = await Promise.all([
      page.waitForEvent('download'),
      link(group('A test order'), 'Export this group').click(),
    ]);
    const lines = readFileSync(await download.path(), 'utf8')
      .trim()
      .split('\n');
    expect(download.suggestedFilename()).toBe(`${queue}.dead.jsonl`);
    expect(lines.map((line) => JSON.parse(line).routingKey)).toEqual(Array(12).fill('order.test'));
    await button(group('A test order'), 'Purge this group').click();
    expect(await button(dialog, 'Purge 12 messages').isDisabled()).toBe(true);
    await dialog.getByLabel(`Type the queue's name`).fill(queue);
    await button(dialog, 'Purge 12 messages').click();
    await sees(page, /^2 messages/);

    // Of the last two, purge a ticked one. Replay all: the other fails again, and is parked again.
    await region(page, 'Messages').getByRole('checkbox').last().check();
    await button(page, 'Purge 1 selected').click();
    await button(dialog, 'Purge 1 message').click();
    await button(page, 'Replay all 1').click();
    await button(dialog, 'Replay 1 message').click();
    await eventually(() => scene.connection.stats().subscriptions['Billing.charge'].parked === 56, 'it to fail again');
    expect(await scene.deadLetters.list(queue)).toMatchObject([{ error: 'Try this one by hand' }]);

    await link(page, 'Activity').click();
    await sees(page.getByRole('row', { name: 'edited: payload and header stale' }), 'on-call at 127.0.0.1');
    const began = scene.audit().flatMap((line) => /^on-call at 127.0.0.1 began the (\w+)/.exec(line)?.[1] ?? []);
    expect(began.join(' ')).toBe('pause resume replay replay replay replay export purge purge replay');
  });
});
