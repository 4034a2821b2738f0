/** In real time, so all drivers and faults share one wait. */
import { proxyTo } from '../stream/scene.js';
import { NO_RETRIES } from '../support/app.js';
import { everyDriver, onAll, type DriverAndUrl } from '../support/drivers.js';
import { startJobs } from '../support/handlers.js';
import { startBroker, type PrivateBroker } from '../support/private-broker.js';
import { STREAMS, streamUrlOf } from '../support/streams.js';
import { until } from '../support/wait.js';

const LONGER_THAN_THE_LIMIT_MS = 20_000;

let broker: PrivateBroker;
let queues = 0;
beforeAll(async () => void (broker = await startBroker(STREAMS)));
afterAll(() => broker?.close());

async function start({ driver, heartbeatSeconds }: DriverAndUrl & { heartbeatSeconds?: number }, url: string) {
  const name = `silence${++queues}`;
  const queue = driver.streamsOnly ? ({ name, type: 'stream' } as const) : name;
  const jobs = await startJobs({ queue }, undefined, { ...NO_RETRIES, driver, url, heartbeatSeconds });
  const send = () => jobs.publisher.sendToQueue(name, 1, { timeoutMs: 120_000 });
  await send();
  return Object.assign(jobs, { send });
}

it('gives up on a silent network after 15 s, and waits out an alarm', async () => {
  const drivers = everyDriver(broker.url, streamUrlOf(broker));
  // AMQP 1.0 pings only where the broker isn't asked to keep talking.
  const pinging = drivers.filter(({ name }) => name === 'AMQP 1.0').map((on) => ({ ...on, heartbeatSeconds: 60 }));
  const apps = await Promise.all(
    [...drivers, ...pinging].map(async (on) => {
      const proxy = await proxyTo(on.url);
      return { name: on.name, proxy, silenced: await start(on, proxy.url), alarmed: await start(on, on.url) };
    }),
  );

  const silencedAt = performance.now();
  for (const { proxy } of apps) proxy.silence();
  const confirms = apps.map(({ silenced }) => silenced.send());
  const noticed = onAll(apps, async ({ silenced }) => {
    await until(() => silenced.health.check('amqp').amqp.status === 'down', 'readiness to go down', 25_000);
    expect(performance.now() - silencedAt).toBeGreaterThan(13_000);
  });
  // The stream protocol is blocked only by a disk alarm.
  await broker.ctl('set_disk_free_limit', '1000000GB');
  await until(
    async () => (await broker.ctl('eval', 'rabbit_alarm:get_alarms().')).includes('disk'),
    'the alarm',
    60_000,
  );
  const alarmedAt = performance.now();
  const unblocked: string[] = [];
  // The broker may still take the publish on which it blocks the connection.
  const held = apps.map(async ({ name, alarmed }) => {
    await alarmed.send();
    await alarmed.send();
    unblocked.push(name);
  });
  await noticed;
  await until(() => performance.now() - alarmedAt > LONGER_THAN_THE_LIMIT_MS, 'the alarm to last', 60_000);
  expect(unblocked).toEqual([]);

  await broker.ctl('set_disk_free_limit', '1MB');
  for (const { proxy } of apps) {
    proxy.cut();
    proxy.accept();
  }
  await Promise.all([...confirms, ...held]);
  expect(apps.map(({ name, alarmed }) => [name, alarmed.connection.stats().reconnects])).toEqual(
    apps.map(({ name }) => [name, 0]),
  );
});
