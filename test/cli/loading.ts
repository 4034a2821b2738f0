import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { until } from '../support/wait.js';
import { bundle } from './bundle.js';
import { write } from './install.js';
import { UNSAFE, type Scene } from './scene.js';

const BROKEN = ['topology', 'show', 'dist/broken.module.js'];

export function loadingTests(scene: Scene): void {
  const urls = () => ({ SHOP_URL: `${scene.broker.url}/shop`, AUDIT_URL: `${scene.broker.url}/audit` });
  const label = (vhost: string) => `amqp://127.0.0.1:${scene.broker.ports.amqp}/${vhost}`;

  it.concurrent.each(['nest11', 'nest12'] as const)(
    'reads an app on %s, runs no hook, and keeps its logs off stdout',
    async (nest) => {
      const run = await scene.kit(['topology', 'show', '--json'], { cwd: scene.installed[nest], env: urls() });
      expect(run.code).toBe(0);
      expect(run.json.connections).toMatchObject([
        {
          connection: 'default',
          broker: label('shop'),
          exchanges: [{ name: 'orders', type: 'topic' }],
          queues: [
            { name: 'billing' },
            { name: 'billing.retry.500', role: 'side' },
            { name: 'billing.dead' },
            { name: null },
          ],
          bindings: [
            { destination: 'billing', routingKey: 'order.*.created' },
            { destination: null, routingKey: 'quote' },
          ],
          handlers: [
            { name: 'Billing.charge', kind: 'subscribe' },
            { name: 'Billing.quote', kind: 'rpc' },
          ],
        },
        { connection: 'audit', broker: label('audit'), handlers: [{ name: 'Audit.record', queue: 'trail' }] },
      ]);
      expect(run.stderr).toMatch(/noise on import[^]*noise past process.stdout/);
      expect(run.stderr).not.toMatch(/a hook ran|guest:guest/);
      expect(run.stderr).not.toMatch(UNSAFE);
    },
  );

  it('reads a bundled build, with this package inside it, and runs no hook', async () => {
    const cwd = await bundle(scene.installed.nest11);
    const show = (...args: string[]) => scene.kit(['topology', 'show', '--json', ...args], { cwd, env: urls() });
    write(join(cwd, 'old.js'), readFileSync(join(cwd, 'dist/main.js'), 'utf8').replaceAll(':inspector', ':other'));

    const [bundled, unasked, old, plain] = await Promise.all([
      show('--bundle'),
      show(),
      show('--bundle', 'old.js'),
      show('../dist/app.module.js'),
    ]);

    expect(bundled).toMatchObject({
      code: 0,
      json: plain.json,
      stderr: expect.not.stringMatching(/a hook ran|started/),
    });
    expect(unasked).toMatchObject({ code: 2, stderr: expect.stringContaining('pass --bundle') });
    expect(old).toMatchObject({ code: 3, stderr: expect.stringContaining('build it again') });
  });

  it.concurrent('shows the topology as text', async () => {
    const { stdout } = await scene.kit(['topology', 'show', '--connection', 'default'], { env: urls() });
    expect(stdout).toBe(`Connection 'default' to ${label('shop')}, topology mode 'declare'

exchange orders  (the broker's, else topic)

queue billing  (durable)
  from orders  order.*.created
  handler Billing.charge  (on failure retries after 500 ms, then parks)
  side queue billing.retry.500
  side queue billing.dead

queue (temporary)  (transient, exclusive)
  from orders  quote
  handler Billing.quote  (on failure answers with the error)
`);
  });

  it.concurrent('applies each connection to its own broker, and neither consumes nor publishes', async () => {
    const [shop, audit] = [await scene.vhost(), await scene.vhost()];
    await shop.channel.assertQueue('billing');
    shop.channel.sendToQueue('billing', Buffer.from('1'));
    await shop.channel.waitForConfirms();
    const env = { ...urls(), AMQP_URL: shop.url, AUDIT_URL: audit.url };
    expect(await scene.kit(['topology', 'apply'], { cwd: scene.installed.nest12, env })).toMatchObject({ code: 0 });

    const namesIn = async (vhost) => (await vhost.contents()).queues.map(({ name }) => name).sort();
    expect(await namesIn(shop)).toEqual(['billing', 'billing.dead', 'billing.retry.500']);
    expect(await namesIn(audit)).toEqual(['trail', 'trail.dead']);
    expect(await shop.channel.get('billing')).toMatchObject({ fields: { redelivered: false, messageCount: 0 } });
  });

  it.concurrent('takes --url for one connection only, and over AMQP_URL', async () => {
    const args = ['topology', 'show', '--json', '--url', `${scene.broker.url}/other`];
    const env = { ...urls(), AMQP_URL: scene.broker.url };
    expect(await scene.kit(args, { env })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('--connection from default, audit'),
    });
    const { json } = await scene.kit([...args, '--connection', 'default'], { env });
    expect(json.connections).toMatchObject([{ broker: label('other') }]);
  });

  it.concurrent(`keeps the module's login and vhost for its own URL alone`, async () => {
    const { name, url } = await scene.vhost();
    const args = ['topology', 'diff', 'dist/configured.module.js', '--json'];
    const own = await scene.kit(args, {
      app: { url: scene.broker.url, vhost: name },
      env: { AMQP_URL: scene.broker.url },
    });
    const other = await scene.kit(args, { app: { url: scene.broker.url, password: 'wrong' }, env: { AMQP_URL: url } });
    const flagged = await scene.kit([...args, '--url', scene.broker.url], {
      app: { url: scene.broker.url, vhost: name },
    });
    for (const run of [own, other, flagged])
      expect(run.json.connections).toMatchObject([{ broker: label(name), differences: [] }]);
  });

  it.concurrent('gives --url to a module that needs AMQP_URL', async () => {
    expect(await scene.kit([...BROKEN, '--export', 'NeedsUrl', '--url', scene.broker.url])).toMatchObject({ code: 0 });
  });

  it.concurrent.each([
    [[], 'several modules; choose with --export from Crashes'],
    [['--export', 'Throw'], 'did you mean Throws?'],
    [['--export', 'Throws'], 'no database at postgres://***@db/shop'],
    [['--export', 'Exits'], 'The app ended the process (exit code 0)'],
    [['--export', 'Crashes'], 'nobody waits for this'],
    [['--export', 'Hangs', '--load-timeout', '200ms'], `didn't load in 200 ms`],
    [['--export', 'WithoutAmqp'], 'imports AmqpModule.forRoot()'],
    [['--export', 'NeedsUrl'], 'Invalid AmqpModule options'],
  ])('exits with 3 for %j', async (args, problem) => {
    expect(await scene.kit([...BROKEN, ...args])).toMatchObject({
      code: 3,
      stdout: '',
      stderr: expect.stringContaining(problem),
    });
  });

  it.concurrent('exits with 3 for a file without a module, and for handlers that would fail the boot', async () => {
    write(join(scene.installed.nest11, 'dist/empty.js'), 'exports.answer = 42;');
    expect(await scene.kit(['topology', 'show', 'dist/empty.js'])).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('no Nest module'),
    });
    const app = { url: scene.broker.url, handlers: { lost: { queue: 'q', routingKey: 'a' } } };
    expect(await scene.kit(['topology', 'show', 'dist/configured.module.js'], { app })).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('lost: routingKey needs an exchange'),
    });
  });

  it.concurrent('ends the app when it is interrupted', async () => {
    const { run, ended } = scene.start([...BROKEN, '--export', 'Hangs']);
    const [, pid] = await until(() => /waiting in process (\d+)/.exec(run.stderr), 'the provider', 60_000);
    run.child.kill('SIGTERM');
    expect(await ended).toMatchObject({ code: 143, stdout: '' });
    expect(() => process.kill(Number(pid), 0)).toThrow('ESRCH');
  });
}
