import { gzipSync } from 'node:zlib';
import { park, range } from './parked.js';
import { HOSTILE, UNSAFE, type Scene } from './scene.js';

const HOUR_MS = 3_600_000;
const MIXED = [
  { agoMs: 72 * HOUR_MS },
  { agoMs: 3 * HOUR_MS, headers: { reason: 'invalid', error: 'id must be a number' } },
  { headers: { 'routing-key': 'order.us', error: 'connect ECONNREFUSED' } },
  { headers: { 'routing-key': 'refund.us', handler: 'Billing.refund' } },
];

export function deadTests(scene: Scene): void {
  const idsIn = (run) => run.json.map(({ properties }) => Number(properties.messageId));

  const askedToPurge = (url: string, options = '') =>
    scene.asked(`dead purge work ${options}`, { env: { AMQP_URL: url } });

  it.concurrent('sums up by error, and takes a group for a filter', async () => {
    const orders = [7, 8].map((id) => ({ headers: { error: `Order ${id} is ${HOSTILE}` } }));
    const { dead, drain } = await park(scene, [{ headers: { error: 'No stock' } }, ...orders]);

    const [text, { json }] = [await dead('summary'), await dead('summary', ['--json'])];

    expect(json).toMatchObject({ count: 3, groups: [{ count: 2, error: `Order * is ${HOSTILE}` }, { count: 1 }] });
    expect(text.stdout).toMatch(
      /^3 parked messages of 'work' in 2 groups\n\n2 {2}Order \* is .*\n {3}group \w{12}, failed, Billing.charge, 20/,
    );
    expect(text.stdout).not.toMatch(UNSAFE);
    expect((await dead('replay', ['--group', json.groups[0].id, '--json'])).json.count).toBe(2);
    expect([await drain('work'), await drain('work.dead')]).toEqual([[1, 2], [0]]);
  });

  it.concurrent('replays at a rate, with a progress bar on a terminal', async () => {
    const { url, drain } = await park(
      scene,
      range(10).map(() => ({})),
    );

    const run = await scene.onTerminal('dead replay work --rate 10', { env: { AMQP_URL: url } }).ended;

    expect(run.stdout).toMatch(/█+░+ +\d0% {2}Read \d of 10, replayed \d…[^]*Replayed 10 parked/);
    expect(await drain('work')).toEqual(range(10));
  });

  it.concurrent('lists by each filter, and leaves all in order', async () => {
    const { dead, drain } = await park(scene, MIXED);
    const cases: [string[], number[]][] = [
      [[], [0, 1, 2, 3]],
      [
        ['--limit', '2'],
        [0, 1],
      ],
      [
        ['--key', '*.us'],
        [2, 3],
      ],
      [['--reason', 'invalid'], [1]],
      [['--error', 'ECONN'], [2]],
      [['--handler', 'Billing.refund'], [3]],
      [['--id', '1'], [1]],
      [['--older-than', '2d'], [0]],
      [['--older-than', '90m', '--newer-than', '1d'], [1]],
      [['--key', 'refund.#', '--reason', 'invalid'], []],
    ];
    for (const [args, ids] of cases)
      expect([args, idsIn(await dead('list', ['--json', ...args]))]).toEqual([args, ids]);
    expect(await drain('work.dead')).toEqual([0, 1, 2, 3]);
  });

  it.concurrent("prints and searches an error's code and causes", async () => {
    const at = new Date().toISOString();
    const details = { 'error-code': 'E_BANK', 'error-causes': `Error [ECONNRESET]: reset\n${HOSTILE}` };
    const { dead } = await park(scene, [{}, { headers: { ...details, 'failed-at': at, 'error-details-at': at } }]);
    const { stdout } = await dead('list', ['--error', 'ECONNRESET']);
    expect(stdout).toContain('  error: boom\n  code: E_BANK\n  caused by: Error [ECONNRESET]: reset\n  caused by: ');
    expect(stdout).not.toMatch(UNSAFE);
    expect((await dead('list', ['--json', '--error', 'E_BANK'])).json).toMatchObject([
      { code: 'E_BANK', causes: ['Error [ECONNRESET]: reset', HOSTILE] },
    ]);
  });

  it.concurrent('lists and purges a message whose payload would not fit its heap', async () => {
    const { url, dead, channel } = await park(scene, []);
    for (const text of ['[1]', `[${'{},'.repeat(10_000_000)}1]`]) {
      channel.sendToQueue('work.dead', gzipSync(text), {
        contentEncoding: 'gzip',
        headers: { 'amqp-kit-reason': 'failed' },
      });
    }
    await channel.waitForConfirms();
    const setting = { env: { AMQP_URL: url, NODE_OPTIONS: '--max-old-space-size=128' } };
    expect((await dead('list', [], setting)).stdout).toMatch(/body: \[1\][^]*body: \([\d,]+ bytes\)/);
    expect((await dead('purge', ['--yes', '--reason', 'failed'], setting)).stdout).toContain('Purged 2');
  });

  it.concurrent('stops a list at 100, and says so', async () => {
    const { dead } = await park(
      scene,
      range(101).map(() => ({})),
    );
    const run = await dead('list', ['--json']);
    expect(idsIn(run)).toEqual(range(100));
    expect(run.stderr).toContain('--limit all');
  });

  it.concurrent('prints any message as text, and as JSON that gives it back exactly', async () => {
    const text = `${HOSTILE}\r\nforged line`;
    const headers = { error: text, 'routing-key': text, handler: text, exchange: text, reason: text };
    const bodies = [JSON.stringify({ [text]: text }), [0xff, 0x1b, 0], '['.repeat(20_000) + ']'.repeat(20_000)].map(
      (body) => Buffer.from(body),
    );
    const { dead } = await park(
      scene,
      bodies.map((body) => ({ body, headers })),
    );
    const [shown, asJson] = [await dead('list'), await dead('list', ['--json'])];

    expect(shown.stdout + asJson.stdout).not.toMatch(UNSAFE);
    expect(shown.stdout.trimEnd().split('\n')).toHaveLength(4 * bodies.length);
    expect(shown.stdout).toContain(
      String.raw`  error: \u001b[2J\u009b31m\u0007\u202egnp\u200f\u2066\u000d\nforged line`,
    );
    expect(shown.stdout).toContain('  body: (3 bytes)');
    expect(asJson.json[0]).toMatchObject({ error: text, routingKey: text, attempts: 4, payload: { [text]: text } });
    expect(asJson.json.map(({ bodyBase64 }) => Buffer.from(bodyBase64, 'base64'))).toEqual(bodies);
  });

  it.concurrent('replays what is chosen, and with --dry-run nothing', async () => {
    const { dead, drain, channel } = await park(scene, MIXED);
    expect((await dead('replay', ['--key', '*.us', '--dry-run'])).stdout).toMatch(
      /id 2,[^]*id 3,[^]*Would replay 2 parked messages of 'work'/,
    );
    expect((await dead('purge', ['--dry-run', '--json'])).json).toMatchObject({ count: 4, dryRun: true });
    expect(await drain('work')).toEqual([]);

    const run = await dead('replay', ['--key', '*.us', '--json']);
    expect([run.code, run.json]).toEqual([
      0,
      { action: 'replay', queue: 'work', count: 2, dryRun: false, interrupted: false },
    ]);
    expect((await channel.get('work', { noAck: true })).properties.headers).toEqual({
      'amqp-kit-exchange': 'orders',
      'amqp-kit-routing-key': 'order.us',
    });
    expect([await drain('work'), await drain('work.dead')]).toEqual([[3], [0, 1]]);
  });

  it.concurrent('purges without a terminal only with --yes', async () => {
    const { dead, start, count } = await park(scene, MIXED);
    const piped = start('purge');
    piped.run.child.stdin.end('y\n');
    expect(await piped.ended).toMatchObject({ code: 5, stderr: expect.stringContaining('--yes') });
    expect(await count('work.dead')).toBe(4);
    expect(await dead('purge', ['--yes', '--reason', 'invalid'])).toMatchObject({
      code: 0,
      stdout: `Purged 1 parked message of 'work'.\n`,
    });
    expect((await dead('purge', ['-y', '--json'])).json.count).toBe(3);
    expect(await count('work.dead')).toBe(0);
  });

  it.concurrent('asks on a terminal, and deletes only what it asked about', async () => {
    const { url, add, drain } = await park(scene, MIXED);
    for (const [keys, code] of [
      ['\n', 5],
      ['\u0004', 5],
      ['\u0003', 130],
    ] as const) {
      expect(await (await askedToPurge(url))(keys)).toMatchObject({
        code,
        stdout: expect.stringContaining('Delete 4 parked messages'),
      });
    }
    const answer = await askedToPurge(url, '--key order.eu');
    await add({});
    expect(await answer('y\n')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/Delete 2 parked[^]*Purged 2/),
    });
    expect(await drain('work.dead')).toEqual([2, 3, 4]);
  });

  it.concurrent('exits with 4 for a missing queue, and keeps what it has nowhere to send', async () => {
    const { url, dead, channel, drain } = await park(scene, MIXED);
    for (const args of [['list'], ['purge', '--yes']]) {
      expect(await scene.kit(['dead', ...args, 'work.dead', '--url', url])).toMatchObject({
        code: 4,
        stderr: expect.stringContaining(`without '.dead'`),
      });
    }
    await channel.deleteQueue('work');
    expect(await dead('replay')).toMatchObject({
      code: 4,
      stderr: expect.stringContaining(`there is no queue 'work'`),
    });
    expect(await drain('work.dead')).toEqual([0, 1, 2, 3]);
  });
}
