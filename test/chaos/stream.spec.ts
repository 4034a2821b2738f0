/** The stream driver under faults, on a single node of its own. */
import { execFileSync } from 'node:child_process';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { bodiesOf, numbered } from '../conformance/scene.js';
import { connect, contentsOf, firstFlaw, newStream, proxyTo, streamOptions, write } from '../stream/scene.js';
import { startApp } from '../support/app.js';
import { type PrivateBroker, startBroker } from '../support/private-broker.js';
import { STREAMS, streamUrlOf } from '../support/streams.js';
import { CertificateAuthority, tls } from '../support/tls.js';
import { until } from '../support/wait.js';

const MIB = 1024 * 1024;
const PATIENCE_MS = 180_000;

const authority = new CertificateAuthority();
let broker: PrivateBroker;
let url: string;

beforeAll(async () => {
  broker = await startBroker(STREAMS, tls(authority), {
    ports: ['streamTls'],
    config: (ports) => [`stream.listeners.ssl.1 = 127.0.0.1:${ports.streamTls}`],
  });
  url = streamUrlOf(broker);
});
afterAll(() => broker.close());

const queueOf = (name: string) => ({ name, type: 'stream' as const });

(process.platform === 'linux' ? it : it.skip)('listens only on loopback, with a stream in use', async () => {
  const connection = await connect(url);
  await write(connection, await newStream(connection), ['one']);
  const pid = /\d+/.exec(await broker.ctl('eval', 'os:getpid().'))![0];

  const listeners = execFileSync('ss', ['-Hltnp'], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => line.includes(`pid=${pid},`))
    .map((line) => line.split(/\s+/)[3]);

  expect(listeners).toContain(`127.0.0.1:${broker.ports.stream}`);
  expect(listeners.filter((address) => !address.startsWith('127.0.0.1:'))).toEqual([]);
});

it("logs in with a client certificate on the broker's TLS listener, and writes and reads there", async () => {
  await broker.ctl('add_user', 'truck', 'unused');
  await broker.ctl('set_permissions', 'truck', '.*', '.*', '.*');
  const { cert, key } = authority.issue('truck');
  const settings = { mechanism: 'EXTERNAL', tls: { ca: authority.root.cert, cert, key } } as const;
  const connection = await connect(`rabbitmq-stream+tls://localhost:${broker.ports.streamTls}`, {}, settings);
  const stream = await newStream(connection);

  await write(connection, stream, numbered(100));

  expect(bodiesOf(await contentsOf(connection, stream))).toEqual(numbered(100));
});

it('stores 100,000 messages once each and in order, and a reader skips none, over cuts and a SIGKILL', async () => {
  const COUNT = 100_000;
  const stream = await newStream(await connect(url));
  const proxy = await proxyTo(url);
  const { publisher, connection } = await startApp(streamOptions(proxy.url));
  const handled = new Set<number>();
  await connection.subscribe<number>({ queue: queueOf(stream), stream: { from: 'first' } }, (n) => void handled.add(n));
  let restart: Promise<void> | undefined;

  function* messages() {
    for (let n = 0; n < COUNT; n++) {
      // Losing confirms makes duplicates, and cutting in the middle of a frame makes gaps.
      if (n % 10_000 === 2_000) proxy.cutAfter(1_000 + (n % 7_001), 'toClient');
      if (n % 10_000 === 7_000) proxy.cutAfter(10_000 + (n % 7_001), 'toBroker');
      if (n === 65_000) restart = broker.kill().then(() => broker.start());
      yield { exchange: '', routingKey: stream, payload: n, options: { producer: 'counter', timeoutMs: PATIENCE_MS } };
    }
  }
  const { confirmed } = await publisher.publishAll(messages());
  await restart;
  await until(() => handled.has(COUNT - 1), 'the reader to reach the end', PATIENCE_MS);

  const stored = (await contentsOf(await connect(url), stream)).map(({ body }) => Number(body.toString()));
  expect(confirmed).toBe(COUNT);
  expect(connection.stats().reconnects).toBeGreaterThanOrEqual(20);
  expect(firstFlaw(stored, COUNT)).toBeUndefined();
  expect(firstFlaw([...handled].filter(Number.isInteger), COUNT)).toBeUndefined();
});

it('lets a standby take over just past the stored offset', async () => {
  const admin = await connect(url);
  const stream = await newStream(admin);
  await write(admin, stream, numbered(1_000));
  const proxy = await proxyTo(url);
  const options = {
    queue: queueOf(stream),
    stream: { from: 'first', offsets: 'broker', consumer: 'report', singleActive: true, saveIntervalMs: 20 },
  } as const;
  const [active, standby] = [await startApp(streamOptions(proxy.url)), await startApp(streamOptions(url))];
  const takenOver: number[] = [];
  await active.connection.subscribe<number>(options, (n, { signal }) =>
    n < 400 ? undefined : new Promise((_, reject) => signal.addEventListener('abort', reject)),
  );
  await standby.connection.subscribe<number>(options, (n) => void takenOver.push(n));
  await until(async () => (await admin.offsets!.load(stream, 'report')) === 399n, 'the offset to be stored');
  expect(takenOver).toEqual([]);

  proxy.refuse();
  proxy.cut();

  await until(() => takenOver.at(-1) === 999, 'the standby to finish', PATIENCE_MS);
  expect(takenOver).toEqual(numbered(1_000).map(Number).slice(400));
});

it('keeps memory flat under a slow handler on a million messages', async () => {
  const [COUNT, STEP] = [1_000_000, 50_000];
  const admin = await connect(url);
  const stream = await newStream(admin);
  const step = Array(STEP).fill({ body: Buffer.alloc(200), properties: { contentType: 'application/octet-stream' } });
  for (let sent = 0; sent < COUNT; sent += STEP) await write(admin, stream, step);
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc') as () => void;
  const used = () => {
    // The second run waits for the buffers that the first one freed.
    collectGarbage();
    collectGarbage();
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    return heapUsed + arrayBuffers;
  };
  const { connection } = await startApp(streamOptions(url));
  const before = used();
  let [handled, most] = [0, 0];

  await connection.subscribe({ queue: queueOf(stream), stream: { from: 'first' } }, () => {
    if (++handled % STEP === 0) most = Math.max(most, used());
    // The socket is read at every pause, and the broker is far quicker than this.
    return handled % 10 === 0 ? nextTurn() : undefined;
  });

  await until(() => handled === COUNT, 'the last message', PATIENCE_MS);
  // The stream holds over 200 MiB.
  expect(most - before).toBeLessThan(32 * MIB);
});
