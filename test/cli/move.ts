import { NO_RETRIES } from '../support/app.js';
import { startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { range } from './parked.js';
import type { Scene } from './scene.js';

const MOVE = ['queue', 'move', 'billing', 'dist/configured.module.js'];

export function moveTests(scene: Scene): void {
  /** A classic queue with five messages, which the app wants otherwise. */
  async function outdated(options: object = { type: 'quorum' }) {
    const vhost = await scene.vhost();
    const { url, channel } = vhost;
    await channel.assertExchange('orders', 'topic');
    await channel.assertQueue('billing');
    await channel.bindQueue('billing', 'orders', 'order.*');
    await channel.bindQueue('billing', 'amq.match', '', { team: 'other', 'x-match': 'any' });
    for (const n of range(5)) channel.publish('orders', `order.${n}`, Buffer.from(`${n}`));
    await channel.waitForConfirms();
    const charge = { exchange: 'orders', routingKey: 'order.*', queue: { name: 'billing', ...options } };
    const setting = { app: { url, handlers: { charge } }, env: { AMQP_MANAGEMENT_URL: scene.managementUrl } };
    const start = (...args: string[]) => scene.start([...MOVE, '--idle', '500ms', ...args], setting);
    return { ...vhost, setting, start, move: (...args: string[]) => start(...args).ended };
  }

  it.concurrent('changes the type, and keeps the messages, their order and all bindings', async () => {
    const { move, contents, channel, setting } = await outdated();
    const before = await contents();

    const [dryRun, unasked, blind] = await Promise.all([
      move('--dry-run'),
      move(),
      scene.kit(MOVE, { app: setting.app }),
    ]);
    expect(dryRun.stdout).toContain(`would move queue 'billing' to x-queue-type="quorum", with 5 messages`);
    expect([unasked.code, blind.code, await contents()]).toEqual([5, 2, before]);

    expect(await move('--yes', '--json')).toMatchObject({ json: { connections: [{ changed: true, count: 5 }] } });

    expect(await contents()).toMatchObject({
      bindings: before.bindings,
      queues: [{ name: 'billing', arguments: { 'x-queue-type': 'quorum' } }],
    });
    for (const n of range(5)) {
      const { content, properties } = await channel.get('billing', { noAck: true });
      expect([`${content}`, properties.headers['amqp-kit-routing-key']]).toEqual([`${n}`, `order.${n}`]);
    }
    expect(await move()).toMatchObject({ code: 0, stdout: expect.stringContaining('nothing to do') });
  });

  it('loses nothing to a replica that still declares the old options', async () => {
    const { move, channel, url } = await outdated();
    const subscription = { exchange: 'orders', routingKey: 'order.*', queue: 'billing' };
    const { calls } = await startJobs(subscription, undefined, { url, ...NO_RETRIES });
    let sent = 5;
    const timer = setInterval(() => channel.publish('orders', 'order.new', Buffer.from(`${sent++}`)), 20);

    const run = await move('--yes').finally(() => clearInterval(timer));

    // Whoever declares the deleted queue first decides, and the command has three tries.
    if (run.code !== 0) expect(run).toMatchObject({ code: 1, stderr: expect.stringContaining('keeps declaring it') });
    const waiting: number[] = [];
    await channel.consume('billing', (message) => message && waiting.push(Number(message.content)), { noAck: true });
    await until(() => new Set([...waiting, ...calls.map(({ payload }) => payload)]).size === sent, 'every message');
  });

  it.concurrent('waits for a consumer that holds a message, and lets no second move run', async () => {
    const { start, move, channel } = await outdated();
    const held = await channel.get('billing');
    const { run, ended } = start('--yes');
    await until(() => run.stderr.includes('waiting for its consumers to finish'), 'the move to wait', 60_000);

    expect(await move('--yes')).toMatchObject({ code: 4, stderr: expect.stringContaining('Another move') });
    channel.nack(held);

    expect(await ended).toMatchObject({ code: 0 });
    expect((await channel.checkQueue('billing')).messageCount).toBe(5);
  });

  it.concurrent('puts everything back if messages keep coming straight to the queue', async () => {
    const { start, channel, contents } = await outdated();
    const before = await contents();
    let sent = 5;
    const timer = setInterval(() => channel.sendToQueue('billing', Buffer.from(`${sent++}`)), 5);

    const run = await start('--yes', '--timeout', '1ms').ended.finally(() => clearInterval(timer));

    expect(run).toMatchObject({
      code: 4,
      stderr: expect.stringMatching(/have to pause.*has its messages and bindings/),
    });
    expect(await contents()).toEqual(before);
    await until(async () => (await channel.checkQueue('billing')).messageCount === sent, 'every message');
  });

  it.concurrent('says after Ctrl-C how to go on, which status does too', async () => {
    const { start, move, channel, setting } = await outdated();
    await channel.get('billing');
    const { run, ended } = start('--yes');
    await until(() => run.stderr.includes('waiting for its consumers to finish'), 'the move to wait', 60_000);

    run.child.kill('SIGINT');

    expect(await ended).toMatchObject({ code: 130, stderr: expect.stringContaining('Run the command again') });
    expect((await scene.kit(['status', MOVE[3]], setting)).stdout).toContain(`a move of 'billing' holds 4 more`);
    expect((await move('--dry-run')).stdout).toContain('would finish moving');
  });

  it.concurrent.each([
    [
      'arguments that the broker refuses',
      { arguments: { 'x-queue-leader-locator': 'nowhere' } },
      'Nothing was changed',
    ],
    ['a length limit that would drop messages', { maxLength: 2 }, 'would drop the oldest'],
  ])('changes nothing for %s', async (_, options, problem) => {
    const { move, contents, channel } = await outdated({ type: 'quorum', ...options });
    const before = await contents();

    expect(await move('--yes')).toMatchObject({ code: 4, stderr: expect.stringContaining(problem) });

    expect([await contents(), (await channel.checkQueue('billing')).messageCount]).toEqual([before, 5]);
  });
}
