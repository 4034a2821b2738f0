import { FaultProxy } from '../support/fault-proxy.js';
import { until } from '../support/wait.js';
import { park, range } from './parked.js';
import type { Scene } from './scene.js';

const COUNT = 200;
/** Connecting takes about 30 writes, and at this rate each message one or two. */
const HALFWAY = 100;
const PACED = ['--rate', '100'];
const MIB = 2 ** 20;

export function interruptionTests(scene: Scene): void {
  const parkMany = (body?: Buffer) =>
    park(
      scene,
      range(COUNT).map(() => ({ body })),
    );

  it.concurrent.each([
    ['is killed', 'SIGKILL', 'SIGKILL'],
    ['loses a connection', undefined, 4],
  ])('loses nothing when a replay %s halfway', async (_, signal, code) => {
    const { dead, drain } = await parkMany();
    expect(await dead('replay', PACED, { probe: { afterWrites: HALFWAY, signal } })).toMatchObject({ code });

    const [replayed, parked] = [new Set<number>(), new Set<number>()];
    await until(async () => {
      for (const id of await drain('work')) replayed.add(id);
      for (const id of await drain('work.dead')) parked.add(id);
      return new Set([...replayed, ...parked]).size === COUNT;
    }, 'every message to be in one of the queues');
    expect(replayed.size).toBeGreaterThan(0);
    expect(parked.size).toBeGreaterThan(0);
  });

  it.concurrent('ends a replay on Ctrl-C with a true count, no duplicate, and the rest in order', async () => {
    const { dead, drain } = await parkMany();
    const run = await dead('replay', ['--json', ...PACED], { probe: { afterWrites: HALFWAY, signal: 'SIGINT' } });
    expect(run).toMatchObject({ code: 130, json: { interrupted: true } });
    const [replayed, parked] = [await drain('work'), await drain('work.dead')];
    expect(replayed).toHaveLength(run.json.count);
    expect(parked.length).toBeGreaterThan(0);
    expect([...replayed, ...parked]).toEqual(range(COUNT));
  });

  it.concurrent('purges nothing after a Ctrl-C that came while it connected', async () => {
    const { dead, count } = await park(scene, [{}]);
    const run = await dead('purge', ['--yes', '--json'], { probe: { afterWrites: 1, signal: 'SIGINT' } });
    expect(run).toMatchObject({ code: 130, json: { count: 0, interrupted: true } });
    expect(await count('work.dead')).toBe(1);
  });

  it.concurrent('stops connecting to a silent broker on Ctrl-C', async () => {
    const proxy = await FaultProxy.start(scene.broker.url);
    proxy.silence();
    const env = { AMQP_URL: `${proxy.url}?connection_timeout=600000` };
    const probe = { afterWrites: 1, signal: 'SIGINT' };
    const run = await scene.kit(['dead', 'replay', 'work', '--json'], { env, probe }).finally(() => proxy.close());
    expect(run).toMatchObject({ code: 130, json: { count: 0, interrupted: true } });
  });

  it.concurrent('shows progress on stderr once the work takes long', async () => {
    const { dead } = await parkMany();
    const run = await dead('list', ['--json', '--id', '7'], { probe: { afterWrites: 1, skipMs: 2_000 } });
    expect(run.stderr).toMatch(/^Read \d+ of 200…$[^]*^Putting back/m);
    expect(run.json).toHaveLength(1);
  });

  it.concurrent('ends a list quietly and in order when its reader leaves', async () => {
    const { start, drain } = await parkMany(Buffer.alloc(20_000));
    const { run, ended } = start('list', ['--json', '--limit', 'all']);
    run.child.stdout.on('data', () => run.stdout.length > 300_000 && run.child.stdout.destroy());
    expect(await ended).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/error|EPIPE|Listed/) });
    expect(await drain('work.dead')).toEqual(range(COUNT));
  });

  it.concurrent('hands everything back on Ctrl-C while its reader stalls, and leaves whole JSON', async () => {
    const { start, count, holds, drain } = await parkMany(Buffer.alloc(20_000));
    const { run, ended } = start('list', ['--json', '--limit', 'all']);
    run.child.stdout.pause();
    await until(async () => (await count('work.dead')) < COUNT - 3, 'the list to start', 60_000);
    run.child.kill('SIGINT');
    await holds('work.dead', COUNT);
    run.child.stdout.resume();
    expect((await ended).code).toBe(130);
    expect(run.json.length).toBeLessThan(COUNT);
    expect(await drain('work.dead')).toEqual(range(COUNT));
  });

  it('holds a fraction of what it goes through', async () => {
    const body = Buffer.alloc(MIB / 8, 'x');
    const letters = range(640).map((index) => ({ body, headers: { error: `group ${index % 320}.` } }));
    const { dead, count } = await park(scene, letters);
    const cases: [string, string[], number][] = [
      ['list', ['--limit', 'all'], 640],
      ['replay', ['--error', 'group 7.'], 638],
      ['purge', ['--error', 'group 8.', '--yes'], 636],
      ['replay', [], 0],
    ];
    for (const [verb, args, left] of cases) {
      const { stderr } = await dead(verb, args, { probe: { memory: true } });
      expect(await count('work.dead')).toBe(left);
      // The bodies come to 80 MiB. The process itself holds about 8, and a batch and a replay's copies under way as much each.
      expect(Number(/held (\d+) bytes/.exec(stderr)[1]) / MIB).toBeLessThan(40);
    }
  });
}
