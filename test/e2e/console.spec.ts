/** The console's server, over HTTP. test/console has its page in a browser. */
import { get as httpGet } from 'node:http';
import { gzipSync } from 'node:zlib';
import { AmqpConsoleModule } from 'nestjs-amqp-kit/console';
import { describeBroker } from '../support/broker.js';
import { orders, PLATFORMS, SESSION, startConsole } from '../support/console.js';
import { until } from '../support/wait.js';

const COOKIE = `${SESSION.name}=${SESSION.value}`;

async function start(setting?: Parameters<typeof startConsole>[0]) {
  const scene = await startConsole(setting);
  const own = { origin: scene.origin };
  const ref = { connection: 'default', queue: scene.queue };
  const get = (path: string, headers: object = own) =>
    fetch(scene.url + path, { headers: { cookie: COOKIE, ...headers } });
  const post = (name: string, input: unknown, headers: object = own) =>
    fetch(`${scene.url}/api/${name}`, {
      method: 'POST',
      headers: { cookie: COOKIE, ...headers },
      body: typeof input === 'string' ? input : JSON.stringify(input),
    });
  const overview = async () => (await get('/api/overview')).json();
  const read = async (name: string, input: object) =>
    JSON.parse((await (await post(name, { ...ref, ...input })).text()).trim().split('\n').at(-1)!).result;
  const ended = (id: string) =>
    until(async () => (await overview()).actions.find((one) => one.id === id && one.endedAt), 'the action to end');
  return Object.assign(scene, {
    ref,
    exportPath: `/api/export?q=${encodeURIComponent(JSON.stringify({ ...ref, filter: {} }))}`,
    get,
    post,
    overview,
    read,
    list: (filter = {}, page = 1) => read('list', { filter, page }),
    act: async (name: string, input: object) => ended((await (await post(name, { ...ref, ...input })).json()).id),
  });
}

describe('AmqpConsoleModule.forRoot', () => {
  const guards = [{ canActivate: () => true }];
  it.each([
    [undefined, 'guards needs a guard'],
    [{ guards: [] }, 'guards needs a guard'],
    [{ guards: [undefined] }, 'guards[0] must be a guard'],
    [
      {
        guards: [
          class SessionMiddleware {
            use() {}
          },
        ],
      },
      'guards[0] must be a guard',
    ],
    [{ guards: [...guards, () => false] }, 'guards[1] must be a guard'],
    [
      {
        guards: [
          class {
            canActivate() {}
          },
        ],
      },
      'an object or a named class',
    ],
    [{ guards, path: 'queues/:id' }, 'path must be a path without parameters'],
    [{ guards, readonly: true }, 'did you mean readOnly?'],
  ])('refuses %j', (options, problem) => {
    expect(() => AmqpConsoleModule.forRoot(options as any)).toThrow(problem);
  });
});

describeBroker('the console', () => {
  describe.each(PLATFORMS)('on %s', (platform) => {
    it('serves its page and its actions behind the prefix, and only past the guard', async () => {
      const scene = await start({ platform, prefix: 'api' });
      await scene.park(orders(3));
      for (const path of ['', '/api/overview']) expect((await fetch(scene.url + path)).status).toBe(403);
      expect((await scene.post('purge', { ...scene.ref, filter: {}, limit: 3 }, { cookie: '' })).status).toBe(403);

      const page = await scene.get('');
      expect(page.headers.get('content-security-policy')).toMatch(/^default-src 'none'; script-src 'sha256-[^ ]+';/);
      expect(await page.text()).toMatch(/includes preact [\d.]+:\s+The MIT License[^]+includes uplot/);
      expect((await scene.overview()).queues).toMatchObject([{ depth: { value: { parked: 3, consumers: 1 } } }]);
      const file = await scene.get(scene.exportPath);
      expect((await file.text()).trim().split('\n')).toHaveLength(3);

      // Longer than Express's limit for JSON.
      const body = JSON.stringify({ id: 1, note: 'x'.repeat(120_000) });
      const [{ fingerprint }] = (await scene.list()).letters;
      scene.bank.isUp = true;
      await scene.act('replay', { filter: { fingerprint: [fingerprint] }, limit: 1, edit: { body } });
      await until(() => scene.handled.length === 1, 'the replayed message');
      expect(scene.handled[0].body.toString()).toBe(body);
      expect(scene.audit().join()).not.toContain('xxx');
    });

    it('changes nothing for another origin, or for a bad request', async () => {
      const scene = await start({ platform });
      await scene.park(orders(2));
      const purge = { ...scene.ref, filter: {}, limit: 2 };
      const foreign = [
        {},
        { origin: 'null' },
        { origin: 'http://other.invalid', 'x-forwarded-host': 'other.invalid' },
        { referer: 'http://other.invalid/' },
        { origin: scene.origin, 'sec-fetch-site': 'same-site' },
      ];
      for (const headers of foreign) expect((await scene.post('purge', purge, headers)).status).toBe(403);
      expect((await scene.get('/api/overview', foreign[2])).status).toBe(403);
      expect((await scene.get('/api/export', {})).status).toBe(403);
      expect((await scene.get(`/api/purge?q=${encodeURIComponent(JSON.stringify(purge))}`)).status).toBe(405);
      expect((await scene.post('purge', 'x'.repeat(1_100_000)).catch(() => ({ status: 413 }))).status).toBe(413);

      for (const [input, status, problem] of [
        ['{', 400, 'not valid JSON'],
        [{ ...purge, limit: undefined }, 400, 'limit must be'],
        [{ ...purge, filter: { error: '' } }, 400, 'filter.error must be'],
        [{ ...purge, filter: { eror: 'x' } }, 400, 'did you mean error?'],
        [{ ...purge, filter: { fingerprint: [] } }, 400, 'must have 1 to'],
        [{ ...purge, queue: 'of.another.app' }, 404, `has no queue 'of.another.app'`],
      ]) {
        const response = await scene.post('purge', input);
        expect([response.status, (await response.json()).error]).toEqual([status, expect.stringContaining(problem)]);
      }
      expect((await scene.post('constructor', {})).status).toBe(404);
      expect(await scene.parked()).toBe(2);

      const asJson = { referer: scene.url, 'content-type': 'application/json' };
      expect((await scene.post('purge', purge, asJson)).status).toBe(202);
      await until(() => scene.audit().some((line) => line.endsWith('is done (messages: 2)')), 'the purge');
    });
  });

  it('refuses every change when it is read-only, and logs that', async () => {
    const scene = await start({ readOnly: true, bodyParser: false });
    await scene.park(orders(1));
    for (const name of ['replay', 'purge', 'pause', 'resume', 'retry', 'discard']) {
      const response = await scene.post(name, { ...scene.ref, filter: {}, limit: 1 });
      expect([response.status, await response.json()]).toEqual([403, { error: 'This console is read-only' }]);
      expect(scene.audit().at(-1)).toBe(`Refused '${name}' for on-call at 127.0.0.1: This console is read-only`);
    }
    expect(await scene.list()).toMatchObject({ count: 1 });
  });

  it('spares what was parked after the user looked', async () => {
    const scene = await start();
    await scene.park(orders(2));
    const { count, lastFailedAt } = await scene.list();
    await scene.deadLetters.purge(scene.queue, { limit: 1 });
    await until(() => Date.now() > lastFailedAt, 'the next millisecond');
    await scene.park(orders(1, {}, 3));

    await scene.act('purge', { filter: { parkedUntil: lastFailedAt }, limit: count });
    expect(await scene.deadLetters.list(scene.queue)).toMatchObject([{ payload: { id: 3 } }]);
  });

  it('shows each kind of body, and keeps a message whose edit is bad', async () => {
    const lines = { encode: (value) => value.join('\n'), decode: (bytes) => bytes.toString().split('\n') };
    const dated = { encode: () => 'now', decode: () => ({ at: new Date(0) }) };
    const scene = await start({ root: { codecs: { 'text/x-lines': lines, 'text/x-dated': dated } } });
    const json = 'application/json';
    const kinds: any[][] = [
      [gzipSync('{"id":9007199254740993}'), json, 'gzip', { form: 'json', text: '{"id":9007199254740993}' }],
      [Buffer.from('\ufeff{"a":"ü"}', 'utf16le'), json, undefined, { form: 'json', text: '{"a":"ü"}' }],
      [Buffer.from('{"cut":'), json, undefined, { form: 'json', text: '{"cut":' }],
      [Buffer.from([0xe9]), 'text/plain; charset=iso-8859-1', undefined, { form: 'text', text: 'é' }],
      [['a', 'b'], 'text/x-lines', undefined, { form: 'decoded', text: '["a","b"]' }],
      [{}, 'text/x-dated', undefined, { form: 'decoded', fixedBecause: expect.stringContaining(`JSON can't`) }],
      [Buffer.from([0, 255]), 'image/png', undefined, { form: 'bytes', text: expect.stringContaining('00 ff') }],
      ['x'.repeat(200_000), 'text/plain', undefined, { isCut: true, fixedBecause: expect.stringContaining('long') }],
    ];
    for (const [payload, contentType, contentEncoding] of kinds)
      await scene.park([payload], { contentType, contentEncoding });
    const { letters } = await scene.list();
    for (const [index, { fingerprint }] of letters.entries())
      expect((await scene.read('letter', { fingerprint })).body).toMatchObject(kinds[index][3]);

    scene.bank.isUp = true;
    const edit = (index: number, body: string) =>
      scene.act('replay', { filter: { fingerprint: [letters[index].fingerprint] }, limit: 1, edit: { body } });
    expect(await edit(2, '{"still":')).toMatchObject({
      state: 'failed',
      error: expect.stringContaining('not valid JSON'),
    });
    expect(await edit(7, 'the start alone')).toMatchObject({ state: 'failed' });
    await edit(0, '{"id":1}');
    await edit(1, '{"a":"ö"}');
    await edit(3, '€');
    await edit(4, '["c"]');
    await until(() => scene.handled.length === 4, 'the edited messages');
    expect(scene.handled.map(({ payload }) => payload)).toEqual([{ id: 1 }, { a: 'ö' }, '€', ['c']]);
    expect(await scene.list()).toMatchObject({ count: 4 });
  });

  it('pauses only the replica that the user is looking at', async () => {
    const scene = await start();
    expect((await scene.post('pause', { ...scene.ref, replica: 'another' })).status).toBe(409);
    expect(scene.connection.subscription('Billing.charge').state).toBe('consuming');
  });

  it('bounds its jobs, and at shutdown stops them with nothing lost', async () => {
    const scene = await start();
    await scene.park(orders(5));
    scene.bank.isUp = true;
    const replay = () => scene.post('replay', { ...scene.ref, filter: {}, ratePerSecond: 0.01 });
    for (let job = 0; job < 8; job++) expect((await replay()).status).toBe(202);
    expect((await replay()).status).toBe(429);
    await until(() => scene.handled.length === 1, 'the first message');

    await scene.app.close();
    expect(scene.audit().filter((line) => line.includes('was stopped'))).toHaveLength(8);
    const next = await startConsole({ handler: null! });
    expect(await next.deadLetters.list(scene.queue)).toHaveLength(4);
  });

  it.each(PLATFORMS)('ends an export and puts its messages back when the client of %s leaves', async (platform) => {
    const scene = await start({ platform });
    await scene.park(orders(24, { note: 'x'.repeat(1_000_000) }));
    const headers = { cookie: COOKIE, origin: scene.origin };
    httpGet(scene.url + scene.exportPath, { headers }, (response) => response.destroy());

    await until(() => scene.audit().some((line) => /export.*was stopped/.test(line)), 'the export to stop');
    await until(async () => (await scene.parked()) === 24, 'all to be back');
  });
});
