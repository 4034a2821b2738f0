import { until } from '../support/wait.js';
import type { Scene } from './scene.js';

const MODULE = 'dist/configured.module.js';
const handlers = {
  charge: { exchange: 'orders', routingKey: 'order.created', queue: 'billing', retry: { delaysMs: [60_000] } },
  ship: { queue: 'shipping', retry: false, deadLetter: false },
  off: { queue: 'seasonal', enabled: false },
};
const BASE = { handlers, topology: { queues: [{ name: 'theirs' }] }, sideQueues: { type: 'classic' } };

export function pruneTests(scene: Scene): void {
  async function deployed() {
    const vhost = await scene.vhost();
    const setting = { app: { ...BASE, url: vhost.url }, env: { AMQP_MANAGEMENT_URL: scene.managementUrl } };
    const kit = (words: string) => scene.kit([...words.split(' '), MODULE], setting);
    await kit('topology apply');
    async function fill(queue: string, count: number) {
      for (let index = 0; index < count; index++) vhost.channel.sendToQueue(queue, Buffer.from('1'));
      await vhost.channel.waitForConfirms();
    }
    return { ...vhost, setting, kit, fill };
  }

  it.concurrent('counts what each queue has', async () => {
    const { kit, fill, channel } = await deployed();
    await Promise.all([fill('billing', 1_200), fill('billing.retry.60000', 2), fill('billing.dead', 3)]);
    await channel.consume('shipping', () => undefined);

    const [text, { json }] = await Promise.all([kit('status'), kit('status --json')]);

    expect(text.stdout.split('\n').slice(1)).toEqual([
      '  queue       ready  consumers  retrying  parked',
      '  billing     1,200          0         2       3',
      '  shipping        0          1         0       0',
      '  seasonal  missing',
      '  theirs          0          0         0       0',
      '',
    ]);
    const billing = { name: 'billing', missing: false, ready: 1_200, consumers: 0, retrying: 2, parked: 3 };
    expect(json.connections[0].queues[0]).toEqual(billing);
  });

  it.concurrent('removes only stale bindings and unneeded, empty side queues, and only after a yes', async () => {
    const { kit, fill, channel, contents, setting } = await deployed();
    const wanted = await contents();
    const unneeded = ['billing.retry.1000', 'billing.retry.5', 'billing.retry.6', 'shipping.dead'];
    const others = ['billing.retry.7', 'seasonal.dead', 'theirs.dead', 'unknown.retry.5'];
    for (const queue of [...unneeded, ...others]) await channel.assertQueue(queue);
    await channel.bindQueue('billing.retry.7', 'amq.fanout', '');
    await channel.bindQueue('billing', 'orders', 'order.#/é ~%');
    await channel.bindQueue('billing', 'amq.match', '', { size: { '!': 'int16', value: 5 } });
    await Promise.all([fill('billing.retry.5', 2), fill('billing.retry.6', 1)]);
    // Held, as by a listing, so that the queue has none ready.
    await until(() => channel.get('billing.retry.6'), 'the message');
    const before = await contents();

    const [diff, overAmqp, dryRun, unasked, blind] = await Promise.all([
      kit('topology diff --json'),
      scene.kit(['topology', 'diff', MODULE, '--json'], { app: setting.app }),
      kit('topology prune --dry-run'),
      kit('topology prune'),
      scene.kit(['topology', 'prune', MODULE], { app: setting.app }),
    ]);
    const refused = await (await scene.asked(`topology prune ${MODULE}`, setting))('n\n');

    expect(diff.json.connections[0].unneeded.sort()).toEqual(unneeded);
    expect(overAmqp).toMatchObject({ code: 0, json: { connections: [{ unneeded: [unneeded[0], unneeded[3]] }] } });
    expect(dryRun.stdout).toMatch(/would remove 2 side queues and 2 bindings[^]*Kept billing.retry.5: it has 2 mess/);
    expect([unasked.code, blind.code, refused.code]).toEqual([5, 2, 5]);
    expect(await contents()).toEqual(before);

    const answer = await scene.asked(`topology prune ${MODULE}`, setting);
    await fill('shipping.dead', 1);
    expect(await answer('y\n')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('removed 1 side queue and 2'),
    });
    const { queues, bindings } = await contents();
    expect(queues).toEqual(before.queues.filter(({ name }) => name !== unneeded[0]));
    expect(bindings.filter(({ destination }) => destination === 'billing')).toEqual(wanted.bindings);
  });

  it.concurrent('keeps a stale binding until its successor is there', async () => {
    const { kit, channel } = await deployed();
    await channel.unbindQueue('billing', 'orders', 'order.created');
    await channel.bindQueue('billing', 'orders', 'order.*');

    const { json } = await kit('topology prune --yes --json');

    expect(json.connections).toMatchObject([{ bindings: [], kept: [{ reason: expect.stringContaining('apply') }] }]);
  });
}
