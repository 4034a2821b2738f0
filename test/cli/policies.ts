import { manage } from '../support/management.js';
import { until } from '../support/wait.js';
import type { Scene } from './scene.js';

const charge = { exchange: 'orders', queue: { name: 'billing', type: 'quorum' }, retry: { delaysMs: [500] } };

export function policyTests(scene: Scene): void {
  async function setUp(options: object) {
    const { name, url, channel } = await scene.vhost();
    const run = (verb: string, ...args: string[]) =>
      scene.kit(['topology', verb, 'dist/configured.module.js', ...args], { app: { ...options, url } });
    const diff = (...args: string[]) => run('diff', '--management-url', scene.managementUrl, ...args);
    const put = (kind: string) => (policy: string, pattern: string, definition: object, more?: object) =>
      manage(scene.broker, 'PUT', `${kind}/${name}/${policy}`, { pattern, definition, 'apply-to': 'queues', ...more });
    async function findings() {
      const [{ differences, notes }] = (await diff('--json')).json.connections;
      const listed = differences
        .filter(({ problem }) => problem === 'policy')
        .map(({ name, field, wanted, actual, policy }) => [name, field, wanted, actual, policy]);
      return { listed, notes };
    }
    return { channel, run, diff, findings, policy: put('policies'), operatorPolicy: put('operator-policies') };
  }

  it.concurrent('reports an overflow that loses retries, until the policy is accepted', async () => {
    const { run, diff, policy } = await setUp({ handlers: { charge } });
    await run('apply');
    await policy('trim', '\\.retry\\.', { overflow: 'drop-head' });

    expect(await diff()).toMatchObject({
      code: 1,
      stdout: expect.stringContaining(
        `  policy     queue billing.retry.500  (charge)  overflow: wanted "reject-publish", actual "drop-head"  With policy 'trim', a retry is lost`,
      ),
    });
    expect(await diff('--accept-policy', 'other, trim')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`Note: The policy 'trim' sets overflow to "drop-head"`),
    });
  });

  it.concurrent('reports each key by the role of the queue, the same before and after it exists', async () => {
    const { run, findings, policy } = await setUp({ handlers: { charge } });
    const definition = {
      'message-ttl': 100,
      expires: 600_000,
      'max-length': 5,
      'max-length-bytes': 5_000,
      'delivery-limit': 3,
      'consumer-timeout': 60_000,
      'dead-letter-exchange': 'nowhere',
      'dead-letter-strategy': 'at-most-once',
    };
    await policy('all', '.*', definition);
    await policy('catch', '^orders$', { 'alternate-exchange': 'rest' }, { 'apply-to': 'exchanges' });
    const lossy = ['message-ttl', 'expires', 'max-length', 'max-length-bytes'];

    const before = await findings();
    expect(before.listed.map(([name, field]) => `${name} ${field}`)).toEqual([
      'orders alternate-exchange',
      ...[...lossy, 'delivery-limit', 'consumer-timeout', 'dead-letter-exchange'].map((key) => `billing ${key}`),
      ...['message-ttl', 'expires'].map((key) => `billing.retry.500 ${key}`),
      ...[...lossy, 'delivery-limit'].map((key) => `billing.dead ${key}`),
    ]);
    expect(before.notes).toEqual([
      expect.stringMatching(/max-length to 5 on queue 'billing.retry.500'.*stays unacked/),
      expect.stringMatching(/max-length-bytes to 5000 on queue 'billing.retry.500'/),
      expect.stringMatching(/consumer-timeout to 60000 on queue 'billing.dead'/),
    ]);
    await run('apply');
    expect(await findings()).toEqual(before);
  });

  it.concurrent('lets an argument win where the broker does', async () => {
    const limited = { maxLength: 1, overflow: 'reject-publish', messageTtlMs: 60_000 };
    const queues = ['classic', 'quorum'].map((type) => ({ name: type, type, ...limited }));
    const exchanges = ['rest', { name: 'orders', alternateExchange: 'rest' }];
    const { run, channel, findings, policy } = await setUp({ topology: { queues, exchanges } });
    await policy('loose', '.*', { overflow: 'drop-head', 'max-length': 9, 'message-ttl': 90_000 });
    await policy('catch', '^orders$', { 'alternate-exchange': 'other' }, { 'apply-to': 'exchanges' });
    await run('apply');

    expect(await findings()).toEqual({
      listed: [['quorum', 'overflow', 'reject-publish', 'drop-head', 'loose']],
      notes: [],
    });
    for (const [queue, kept] of Object.entries({ classic: '1', quorum: '3' })) {
      for (const body of '123') await new Promise((done) => channel.sendToQueue(queue, Buffer.from(body), {}, done));
      expect(String((await until(() => channel.get(queue), 'a message')).content)).toBe(kept);
    }
  });

  it.concurrent('takes the policy that the broker takes, and the stricter of it and an operator policy', async () => {
    const queues = [{ name: 'plain' }, { name: 'counted', type: 'quorum' }, { name: 'Capped', type: 'quorum' }];
    const { run, findings, policy, operatorPolicy } = await setUp({ topology: { queues } });
    await policy('low', '.*', { 'message-ttl': 1_000 }, { priority: 0 });
    // A classic queue ignores a policy that has this key, and so falls to the lower one.
    await policy('high', '.*', { 'delivery-limit': 50, 'max-length': 7, overflow: 'reject-publish' }, { priority: 1 });
    await policy('streams', '.*', { 'max-length-bytes': 1 }, { priority: 2, 'apply-to': 'streams' });
    await operatorPolicy('cap', '(?i)\\Acapped\\z', { 'delivery-limit': 2, 'max-length': 9, overflow: 'drop-head' });
    await policy('posix', '^[[:digit:]]+$', { expires: 1 });

    const expected = {
      listed: [
        ['plain', 'message-ttl', null, 1_000, 'low'],
        ['Capped', 'max-length', null, 7, 'high'],
        ['Capped', 'delivery-limit', null, 2, 'cap'],
      ],
      notes: [expect.stringContaining(`policy 'posix' can't be evaluated`), expect.stringMatching(/'counted'.*NACKED/)],
    };
    expect(await findings()).toEqual(expected);
    await run('apply');
    expect(await findings()).toEqual(expected);
  });

  it.concurrent(
    'reports a full work queue that loses classic retries, and retention below what the app says',
    async () => {
      const queues = [
        { name: 'week', type: 'stream', maxAge: '7D' },
        { name: 'hour', type: 'stream', maxAge: '1h' },
        { name: 'endless', type: 'stream' },
      ];
      const { findings, policy } = await setUp({
        handlers: { charge },
        sideQueues: { type: 'classic' },
        topology: { queues },
      });
      await policy('bounded', '^billing$', { 'max-length': 5, overflow: 'reject-publish' });
      await policy('day', '.*', { 'max-age': '1D' });

      expect(await findings()).toEqual({
        listed: [
          ['week', 'max-age', '7D', '1D', 'day'],
          ['billing', 'max-length', null, 5, 'bounded'],
        ],
        notes: [expect.stringContaining(`on queue 'endless'`)],
      });
    },
  );
}
