import { join } from 'node:path';
import { Parser } from '@asyncapi/parser';
import { manage } from '../support/management.js';
import { write } from './install.js';
import { HOSTILE, UNSAFE, type Scene } from './scene.js';

const SAMPLE = 'sample/app.module.js';
const NAMES = [
  'a"] --> evil["b',
  '<img src=x onerror=alert(1)>',
  '`**bold**` #quot; &amp; $$x$$ fa:fa-user',
  `%%{init: {'theme':'dark'}}%%`,
  'x direction TB; click c0n0 call alert()',
  'end',
  '__proto__',
  'a|b\\n/~0?{c}',
  'größe 日本 🚚',
];

const squeezed = (labels: string[]) => labels.map((label) => label.replace(/\s/g, ''));

export function exportTests(scene: Scene): void {
  const exported = (file: string, format: string, setting = {}) =>
    scene.kit(['topology', 'export', file, '--format', format], { env: { AMQP_URL: scene.broker.url }, ...setting });
  const hostileApp = (url: string, names = [...NAMES, HOSTILE]) => ({
    env: {},
    app: {
      url,
      handlers: Object.fromEntries(
        names.map((name, index) => [
          `h${index}`,
          {
            name,
            exchange: name,
            routingKey: `k.${name.replace('{c}', '{')}`,
            queue: name,
            retry: false,
            deadLetter: false,
          },
        ]),
      ),
    },
  });

  async function parseAsyncApi(text: string) {
    const { document, diagnostics } = await new Parser().parse(text);
    expect(
      diagnostics.filter(({ severity }) => severity <= 1).map(({ message, path }) => `${path.join('/')}: ${message}`),
    ).toEqual([]);
    return document;
  }

  async function renderMermaid(name: string, text: string) {
    const file = join(scene.installed.nest11, `${name}.mmd`);
    write(file, text);
    return (await scene.spawn(process.execPath, [join(__dirname, 'read-mermaid.mjs'), file]).ended).json;
  }

  it.concurrent('writes definitions with which the sample boots in check mode on a fresh broker', async () => {
    const env = { AMQP_URL: scene.broker.url, AMQP_TOPOLOGY_MODE: 'check' };
    const boot = () => scene.spawn(process.execPath, ['dist/boot-sample.js'], { env }).ended;
    expect(await manage(scene.broker, 'GET', 'definitions/%2F')).toMatchObject({ exchanges: [], queues: [] });
    const refused = await boot();
    expect(refused.code).not.toBe(0);
    expect(refused.stderr).toContain(`topology.mode is 'check'`);

    await manage(scene.broker, 'POST', 'definitions', (await exported(SAMPLE, 'definitions')).json);
    const diff = await scene.kit(['topology', 'diff', SAMPLE, '--json', '--management-url', scene.managementUrl], {
      env: { AMQP_URL: scene.broker.url },
    });
    expect(diff.json.connections).toMatchObject([{ complete: true, differences: [], notes: [] }]);

    const booted = await boot();
    expect([booted.code, booted.json]).toMatchObject([0, { amqp: { status: 'up' } }]);
  });

  it.concurrent('writes definitions that make their vhost, with any name and a super stream', async () => {
    const { app } = hostileApp(`${scene.broker.url}/new%2Fvhost`);
    const setting = {
      env: {},
      app: {
        ...app,
        topology: { exchanges: ['amq.topic'], queues: [{ name: 'events', type: 'stream', partitions: 2 }] },
      },
    };
    const run = await exported('dist/configured.module.js', 'definitions', setting);
    expect(run.stdout).not.toMatch(UNSAFE);
    expect(run.json.queues.map(({ name }) => name)).toEqual([...NAMES, HOSTILE, 'events-0', 'events-1']);
    await manage(scene.broker, 'POST', 'definitions', run.json);
    const diff = await scene.kit(
      ['topology', 'diff', 'dist/configured.module.js', '--json', '--management-url', scene.managementUrl],
      setting,
    );
    expect(diff.json.connections).toMatchObject([{ differences: [] }]);
  });

  it.concurrent('writes AsyncAPI for the sample that the official parser takes', async () => {
    const { stdout } = await exported(SAMPLE, 'asyncapi');
    const document = await parseAsyncApi(stdout);
    expect([document.version(), document.info().title(), document.info().version()]).toEqual([
      '3.0.0',
      'shop',
      '1.2.3',
    ]);
    const archive = document.operations().get('ArchiveService_store');
    expect(archive.channels().all()[0].json()).toMatchObject({ address: 'truck.{words}', 'x-routing-key': 'truck.#' });
    expect(stdout).not.toContain('guest');
  });

  it.concurrent(`puts contracts' schemas into AsyncAPI, and names those that it can't`, async () => {
    const run = await exported('dist/contracts.module.js', 'asyncapi');
    const operations = (await parseAsyncApi(run.stdout)).operations();
    const payloadOf = (holder) => holder.messages().all()[0].payload()?.json();

    const part = payloadOf(operations.get('Shop_built'));
    expect(part.required).toEqual(['name', 'parts']);
    expect(part.properties.parts.items.required).toEqual(['name', 'parts']);
    expect(operations.get('Shop_built').channels().all()[0].address()).toBe('part.{id}.built');
    expect(payloadOf(operations.get('Shop_quote')).properties.sku.type).toBe('string');
    expect(payloadOf(operations.get('Shop_quote').reply()).properties.default.properties.cents.type).toBe('integer');
    expect(payloadOf(operations.get('Shop_unconvertible'))).toBeUndefined();
    expect(run.stderr).toMatch(
      /Shop.unconvertible is left out: it offers no[^]*Shop.unrepresentable is left out: Date/,
    );
  });

  it.concurrent('writes AsyncAPI for any name, key and kind of binding', async () => {
    const { app } = hostileApp(scene.broker.url);
    Object.assign(app.handlers, {
      many: { exchange: 'topics', routingKey: ['*.{word}.#.*', '', '{$a}'], queue: 'many' },
      matching: { exchange: 'headers', match: { $ref: '#/nowhere' }, queue: { temporary: true } },
      direct: { queue: 'direct' },
    });
    const run = await exported('dist/configured.module.js', 'asyncapi', { env: {}, app });
    const document = await parseAsyncApi(run.stdout);
    expect(
      document
        .operations()
        .all()
        .map((operation) => operation.json().title),
    ).toEqual([...NAMES, HOSTILE, 'many', 'many', 'many', 'matching', 'direct']);
    expect(run.json.channels.many.address).toBe('{word2}.{word}.{words}.{word3}');
    expect(run.stdout).not.toMatch(UNSAFE);
  });

  it.concurrent('draws each connection of an app', async () => {
    const { stdout } = await exported('dist/app.module.js', 'mermaid', {
      env: { SHOP_URL: scene.broker.url, AUDIT_URL: scene.broker.url },
    });
    const { groups, edges } = await renderMermaid('app', stdout);
    expect(groups.sort()).toEqual(['audit', 'default']);
    expect(edges.sort()).toEqual(
      [
        ['orders topic', 'order.*.created', 'billing'],
        ['orders topic', 'quote', 'temporary queue'],
        ['billing', '', 'Billing.charge'],
        ['Billing.charge', 'after 2 attempts', 'billing.dead'],
        ['temporary queue', '', 'Billing.quote'],
        ['trail', '', 'Audit.record'],
        ['Audit.record', 'after 1 attempt', 'trail.dead'],
      ]
        .map(squeezed)
        .sort(),
    );
  });

  it.concurrent('keeps every name inside its label', async () => {
    const { stdout } = await exported('dist/configured.module.js', 'mermaid', hostileApp(scene.broker.url));
    const { nodes, edges } = await renderMermaid('hostile', stdout);
    const shown = [...NAMES, String.raw`\u001b[2J\u009b31m\u0007\u202egnp\u200f\u2066`];
    expect(nodes.sort()).toEqual(squeezed([...shown.map((name) => `${name} topic`), ...shown, ...shown]).sort());
    expect(edges).toHaveLength(2 * shown.length);
    expect(stdout).not.toMatch(UNSAFE);
  });
}
