import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { startApp } from '../support/app.js';
import { startJobs } from '../support/handlers.js';
import { manage } from '../support/management.js';
import type { TokenIssuer } from '../support/oauth2.js';
import { type CertificateAuthority, tlsUrl } from '../support/tls.js';
import { until } from '../support/wait.js';
import { expectNoSecret, name, type Scene } from './scene.js';

export function amqp10Tests(scene: Scene, authority: CertificateAuthority, issuer: TokenIssuer): void {
  const driver = amqp10();
  const handler = (queue = name('jobs')) => ({ queue, retry: false, deadLetter: false });

  async function roundTrip(root: object) {
    const options = handler();
    const jobs = await startJobs(options, undefined, { url: scene.broker.url, driver, ...root });
    await jobs.publisher.sendToQueue(options.queue, 1);
    await jobs.reaches('handled', 1);
    return { jobs, queue: options.queue };
  }

  it('logs in with a client certificate', async () => {
    const { cert, key } = authority.issue((await scene.user()).username);

    await roundTrip({ url: tlsUrl(scene.broker), mechanism: 'EXTERNAL', tls: { ca: authority.root.cert, cert, key } });
  });

  it('logs in anonymously', () => roundTrip({ mechanism: 'ANONYMOUS' }));

  it("uses the URL's vhost", async () => {
    const vhost = encodeURIComponent(name('fleet/eu'));
    await manage(scene.broker, 'PUT', `vhosts/${vhost}`, {});
    await manage(scene.broker, 'PUT', `permissions/${vhost}/guest`, { configure: '.*', write: '.*', read: '.*' });

    const { queue } = await roundTrip({ url: `${scene.broker.url}/${vhost}` });

    expect(await manage(scene.broker, 'GET', `queues/${vhost}/${queue}`)).toMatchObject({ name: queue });
  });

  it('renews a token on the live connections, which its expiry would close', async () => {
    const first = issuer.issue({ lifetimeMs: 4000 });
    let calls = 0;
    const credentials = () => {
      const { token, expiresAt } = ++calls <= 2 ? first : issuer.issue();
      return { password: token, expiresAt };
    };
    const { jobs, queue } = await roundTrip({ credentials });

    await until(() => Date.now() > first.expiresAt.getTime() + 1000, 'the token to expire');

    await jobs.publisher.sendToQueue(queue, 2);
    await jobs.reaches('handled', 2);
    expect(jobs.connection.stats().reconnects).toBe(0);
    expectNoSecret(jobs.logs);
  });

  it('fails what the user may not do, and nothing else', async () => {
    const [allowed, forbidden] = [name('allowed'), name('forbidden')];
    await manage(scene.broker, 'PUT', `exchanges/%2F/${forbidden}`, { type: 'fanout' });
    const user = await scene.user({ configure: '^allowed', write: '^(allowed|amq.default)', read: '^allowed' });
    const jobs = await startJobs(handler(allowed), undefined, { ...user, driver });

    const results = await Promise.allSettled([
      jobs.connection.subscribe(handler(forbidden), () => undefined),
      jobs.connection.subscribe(handler(name('allowed')), () => undefined),
      jobs.publisher.publish(forbidden, '', 1),
      jobs.publisher.sendToQueue(allowed, 1, { userId: 'someone-else' }),
      jobs.publisher.sendToQueue(allowed, 2),
    ]);

    const codes = results.map((result) => (result.status === 'rejected' ? result.reason.code : 'done'));
    expect(codes).toEqual(['ACCESS_REFUSED', 'done', 'ACCESS_REFUSED', 'INVALID_MESSAGE', 'done']);
    await jobs.reaches('handled', 1);
    expect(jobs.connection.stats().reconnects).toBe(0);
    expectNoSecret(results, jobs.logs);
  });

  it('fails at boot if the user may not write the copies of failed messages', async () => {
    const user = await scene.user({ write: '^$' });

    const starting = startJobs({ queue: name('jobs'), retry: false }, undefined, { ...user, driver });

    await expect(starting).rejects.toMatchObject({
      code: 'ACCESS_REFUSED',
      message: expect.stringContaining('amq.default'),
    });
  });

  it('shows a memory alarm, and publishes again when it clears', async () => {
    const { publisher, connection } = await startApp({ url: scene.broker.url, driver });
    const publish = () => publisher.sendToQueue('nowhere', 1, { mandatory: false, timeoutMs: 120_000 });
    await publish();

    await scene.broker.ctl('set_vm_memory_high_watermark', '0');
    await until(() => connection.status === 'blocked', 'the block');
    const held = publish();
    await scene.broker.ctl('set_vm_memory_high_watermark', '0.6');

    await held;
    await until(() => connection.status === 'ready', 'the end of the block');
  });
}
