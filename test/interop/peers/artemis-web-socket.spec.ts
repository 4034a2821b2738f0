import { randomBytes } from 'node:crypto';
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { connect } from 'nestjs-amqp-kit/client';
import { startArtemis } from '../../../scripts/java/artemis.mjs';
import { range, startJobs } from '../../support/handlers.js';
import { FaultProxy } from '../../support/fault-proxy.js';
import { until } from '../../support/wait.js';

describe(`Artemis's own WebSocket listener`, () => {
  let artemis;
  let proxy: FaultProxy;
  const address = ({ name }) => ({ address: name, capabilities: ['queue'] });
  const options = () => ({ url: proxy.url, driver: amqp10({ address }) });

  beforeAll(async () => {
    artemis = await startArtemis();
    proxy = await FaultProxy.start(artemis.webSocketUrl);
  }, 900_000);
  afterAll(() => Promise.all([proxy?.close(), artemis?.close()]));

  it('carries a message far above its limit for one frame, and a request', async () => {
    const body = randomBytes(2_000_000);
    const app = await startJobs({ queue: 'large' }, undefined, options());
    await app.connection.respond({ queue: 'doubles' }, (n: number) => 2 * n);

    await app.publisher.sendToQueue('large', body);

    await app.reaches('handled', 1);
    expect(body.equals(app.calls[0].payload)).toBe(true);
    expect(await app.rpc.request('', 'doubles', 21)).toBe(42);
  });

  it('loses nothing in a cut', async () => {
    const handled = new Set<number>();
    const app = await startJobs({ queue: 'jobs' }, (n) => void handled.add(n), options());
    proxy.cutAfter(10_000, 'toBroker');

    await Promise.all(range(500).map((n) => app.publisher.sendToQueue('jobs', n)));

    await until(() => handled.size === 500, 'every message');
    expect(app.connection.stats().reconnects).toBeGreaterThan(0);
  });

  it('tells a 0-9-1 client which driver to use', async () => {
    await expect(connect(artemis.webSocketUrl)).rejects.toMatchObject({
      code: 'PROTOCOL_ERROR',
      message: expect.stringContaining('amqp10()'),
    });
  });
});
