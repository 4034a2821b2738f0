import { manage } from '../support/management.js';
import { streamUrlOf } from '../support/streams.js';
import { HOSTILE, UNSAFE, type Scene } from './scene.js';

const SHOP = {
  topology: {
    exchanges: [{ name: 'orders' }, { name: 'by-region', type: 'headers' }],
    bindings: [{ exchange: 'orders', toExchange: 'by-region' }],
  },
  handlers: {
    charge: {
      exchange: 'orders',
      routingKey: 'order.{id}.created',
      queue: { name: 'billing', messageTtlMs: 5000, maxLength: 10 },
      retry: { delaysMs: [500] },
    },
    ship: {
      exchange: 'by-region',
      match: { region: 'eu', 'x-match': 'all' },
      queue: 'shipping',
      retry: false,
      deadLetter: false,
    },
    watch: { exchange: 'orders', queue: { temporary: true } },
    off: { queue: 'disabled', enabled: false },
  },
};

export function diffTests(scene: Scene): void {
  const topology = (verb: string, app: object, ...args: string[]) =>
    scene.kit(['topology', verb, 'dist/configured.module.js', ...args], { app });
  const managed = () => ['--management-url', scene.managementUrl];
  const bothDiffs = (app: object) =>
    Promise.all([topology('diff', app, '--json'), topology('diff', app, '--json', ...managed())]);
  const listed = (run) =>
    run.json.connections[0].differences.map(({ problem, kind, name, field, wanted, actual, owner }) => [
      problem,
      kind,
      name,
      owner,
      ...(field ? [field, wanted, actual] : []),
    ]);

  it.concurrent('knows the queues of delays, and misses no side queue that is declared on demand', async () => {
    const { name: vhost, url, channel } = await scene.vhost();
    const app = {
      url,
      delays: { name: 'shop', maxMs: 1_000 },
      sideQueues: { type: 'classic', declare: 'onDemand' },
      handlers: { charge: { queue: 'billing', retry: { delaysMs: [500] } } },
    };
    const queues = ['billing', 'shop.due', 'shop.due.dead', 'shop.due.retry.1000', 'shop.due.retry.250'];
    const [shown, definitions, asyncApi, before] = await Promise.all([
      topology('show', app),
      topology('export', app, '--format', 'definitions'),
      topology('export', app, '--format', 'asyncapi'),
      topology('diff', app, '--json'),
    ]);
    expect(shown.stdout).toContain('side queue shop.due.retry.250\n');
    expect(shown.stdout).toContain('side queue billing.dead  (on demand)');
    expect(definitions.json.queues.map(({ name }) => name).sort()).toEqual(queues);
    expect([asyncApi.code, asyncApi.stdout.includes('shop.due')]).toEqual([0, false]);
    expect(
      listed(before)
        .map(([, , name]) => name)
        .sort(),
    ).toEqual(queues);

    await topology('apply', app);
    await channel.assertQueue('billing.retry.500');
    const [after, parked] = await Promise.all([
      topology('diff', app, '--json', ...managed()),
      scene.kit(['dead', 'list', 'billing', '--json'], { env: { AMQP_URL: url } }),
    ]);
    expect([after.code, after.stdout.includes('billing.retry.500')]).toEqual([0, false]);
    expect([parked.code, parked.json]).toEqual([0, []]);

    const policy = { pattern: '^billing\\.dead$', definition: { 'message-ttl': 1_000 } };
    await manage(scene.broker, 'PUT', `policies/${vhost}/short`, policy);
    const harmed = await topology('diff', app, '--json', ...managed());
    expect(harmed.json.connections[0].differences).toMatchObject([{ problem: 'policy', name: 'billing.dead' }]);
  });

  it.concurrent('lists what is missing and creates nothing, until apply does', async () => {
    const { url, contents } = await scene.vhost();
    const app = { ...SHOP, url, topology: { ...SHOP.topology, mode: 'check' } };
    const [partial, complete] = await bothDiffs(app);
    const missing = [
      ['missing', 'exchange', 'orders', 'topology.exchanges[0]'],
      ['missing', 'exchange', 'by-region', 'topology.exchanges[1]'],
      ...['billing', 'billing.retry.500', 'billing.dead'].map((name) => ['missing', 'queue', name, 'charge']),
      ['missing', 'queue', 'shipping', 'ship'],
    ];
    expect(listed(partial)).toEqual(missing);
    expect(listed(complete)).toEqual([
      ...missing,
      ['missing', 'binding', 'orders -> exchange by-region [#]', 'topology.bindings[0]'],
      ['missing', 'binding', 'orders -> queue billing [order.*.created]', 'charge'],
      ['missing', 'binding', 'by-region -> queue shipping [region="eu" x-match="all"]', 'ship'],
    ]);
    expect([partial.code, complete.code]).toEqual([1, 1]);
    expect(await topology('apply', app, '--dry-run')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('would declare 6 missing'),
    });
    expect(await contents()).toEqual({ exchanges: [], queues: [], bindings: [] });

    expect((await topology('apply', app, '--json')).json.connections).toMatchObject([
      { applied: true, missing: { length: 6 }, bindings: 3 },
    ]);
    const after = await bothDiffs(app);
    expect(after.map(({ code, json }) => [code, json.connections[0]])).toMatchObject([
      [
        0,
        {
          complete: false,
          differences: [],
          notes: [expect.stringMatching(/bindings can't be seen, nor more than the first/)],
        },
      ],
      [0, { complete: true, differences: [], notes: [] }],
    ]);
    expect((await contents()).queues).toHaveLength(4);
  });

  it.concurrent('gives the handler and both values, and with the management API every difference', async () => {
    const { url, channel, contents } = await scene.vhost();
    await channel.assertExchange('orders', 'topic', { durable: false });
    await channel.assertExchange('by-region', 'fanout');
    await channel.assertQueue('billing', { messageTtl: 9000, maxLength: 20 });
    await channel.assertQueue('billing.dead', { arguments: { 'x-queue-type': 'quorum', 'x-delivery-limit': 3 } });
    await channel.assertQueue('billing.retry.9');
    await channel.assertQueue('shipping', { deadLetterExchange: 'bin' });
    await channel.bindQueue('billing', 'orders', `old.${HOSTILE}`);
    const before = await contents();
    const app = { ...SHOP, url };

    const [partial, complete] = await bothDiffs(app);
    const first = [
      ['different', 'exchange', 'orders', 'topology.exchanges[0]', 'durable', true, false],
      ['different', 'exchange', 'by-region', 'topology.exchanges[1]', 'type', 'headers', 'fanout'],
      ['different', 'queue', 'billing', 'charge', 'x-message-ttl', 5000, 9000],
      ['missing', 'queue', 'billing.retry.500', 'charge'],
      ['different', 'queue', 'billing.dead', 'charge', 'x-delivery-limit', 2 ** 31 - 1, 3],
      ['different', 'queue', 'shipping', 'ship', 'x-dead-letter-exchange', null, 'bin'],
    ];
    expect(listed(partial)).toEqual(first);
    expect(listed(complete).filter(([, kind]) => kind !== 'binding')).toEqual(
      first.toSpliced(3, 0, ['different', 'queue', 'billing', 'charge', 'x-max-length', 10, 20]),
    );
    expect(listed(complete).at(-1)).toEqual(['stale', 'binding', `orders -> queue billing [old.${HOSTILE}]`, 'charge']);
    expect(complete.json.connections[0].notes).toEqual([expect.stringContaining(`retry queue 'billing.retry.9'`)]);

    const text = await topology('diff', app, ...managed());
    expect(text.stdout).toContain('  different  queue billing  (charge)  x-message-ttl: wanted 5000, actual 9000\n');
    expect(text.stdout + complete.stdout).not.toMatch(UNSAFE);
    expect(await topology('apply', app)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('nothing was declared, because of 4 conflicts'),
    });
    expect(await contents()).toEqual(before);
  });

  it.concurrent(`holds a bare name to what a boot would`, async () => {
    const { url, channel } = await scene.vhost({ default_queue_type: 'quorum' });
    await channel.assertExchange('jobs', 'direct');
    await channel.assertQueue('usual');
    await channel.assertQueue('limited', { maxLength: 1 });
    await channel.bindQueue('usual', 'jobs', 'theirs');
    const topologyOf = (mode: string, bindings: object[] = []) => ({
      url,
      topology: { mode, queues: ['usual', 'limited'], exchanges: ['jobs'], bindings },
    });

    const [declaring, checking] = [
      await bothDiffs(topologyOf('declare', [{ exchange: 'jobs', queue: 'usual' }])),
      await bothDiffs(topologyOf('check')),
    ];
    for (const run of declaring) {
      expect(
        run.json.connections[0].differences
          .filter(({ problem }) => problem === 'different')
          .sort((a, b) => a.name.localeCompare(b.name)),
      ).toMatchObject([
        { name: 'jobs', detail: `'jobs' is a direct exchange, so it needs a routingKey` },
        { name: 'limited', field: 'x-max-length', wanted: null, actual: 1 },
      ]);
    }
    expect(checking.map(({ code }) => code)).toEqual([0, 0]);
    expect(checking[1].json.connections[0].notes).toEqual([expect.stringContaining(`[theirs] isn't the app's`)]);
    expect(await topology('apply', topologyOf('check'))).toMatchObject({ code: 0 });
  });

  it.concurrent(`says what it couldn't compare`, async () => {
    const { name, url, channel } = await scene.vhost();
    const long = 'q'.repeat(150);
    await channel.assertQueue('guarded', { maxLength: 1 });
    await channel.assertQueue('expiring', { expires: 600_000 });
    await channel.assertQueue(long, { maxLength: 1 });
    await manage(scene.broker, 'PUT', `users/${name}`, { password: 'pw', tags: '' });
    await manage(scene.broker, 'PUT', `permissions/${name}/${name}`, {
      configure: '^(q+|expiring)$',
      write: '',
      read: '.*',
    });
    const queues = ['guarded', { name: 'expiring', expiresMs: 1 }, long];
    const { json } = await topology('diff', { url, username: name, password: 'pw', topology: { queues } }, '--json');
    expect(json.connections[0]).toMatchObject({
      differences: [{ name: long, field: 'x-max-length', detail: expect.stringContaining('inequivalent arg') }],
      notes: [
        expect.stringMatching(/'guarded'.*configure permission/),
        expect.stringMatching(/'expiring'.*may go/),
        expect.any(String),
      ],
    });
  });

  it.concurrent('applies and compares a super stream over the stream protocol', async () => {
    const { name } = await scene.vhost();
    const queues = [{ name: 'events', type: 'stream', partitions: 2, maxAge: '1h' }];
    const app = { url: `${streamUrlOf(scene.broker)}/${name}`, topology: { queues } };
    expect(listed(await topology('diff', app, '--json'))).toEqual([
      ['missing', 'queue', 'events', 'topology.queues[0]'],
    ]);
    expect(await topology('apply', app)).toMatchObject({ code: 0 });
    expect((await bothDiffs(app)).map(listed)).toEqual([[], []]);

    const fewer = { ...app, topology: { queues: [{ ...queues[0], partitions: 1 }] } };
    expect(listed(await topology('diff', fewer, '--json', ...managed()))).toEqual([
      ['stale', 'binding', 'events -> queue events-1 [1 x-stream-partition-order=1]', 'topology.queues[0]'],
    ]);
  });

  it.concurrent(`uses the environment's management URL only for the environment's broker`, async () => {
    const [own, other] = [await scene.vhost(), await scene.vhost()];
    const env = { AMQP_URL: own.url, AMQP_MANAGEMENT_URL: scene.managementUrl };
    const isComplete = async (url: string) => {
      const args = ['topology', 'diff', 'dist/configured.module.js', '--json', '--url', url];
      return (await scene.kit(args, { app: { url: own.url }, env })).json.connections[0].complete;
    };
    expect([await isComplete(own.url), await isComplete(other.url)]).toEqual([true, false]);
  });
}
