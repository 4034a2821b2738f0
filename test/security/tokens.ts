import { connect } from 'nestjs-amqp-kit/client';
import { FaultProxy } from '../support/fault-proxy.js';
import { startJobs } from '../support/handlers.js';
import type { TokenIssuer } from '../support/oauth2.js';
import { until } from '../support/wait.js';
import { expectNoSecret, name, type Scene } from './scene.js';

export function tokenTests(scene: Scene, issuer: TokenIssuer): void {
  const expiry = ({ expiresAt }) => until(() => Date.now() > expiresAt.getTime() + 1000, 'the token to expire');
  const lease = ({ token, expiresAt }) => ({ password: token, expiresAt });
  const handler = () => ({ queue: name('jobs'), retry: false, deadLetter: false });

  it('refreshes a token on the live connections', async () => {
    let first;
    const credentials = jest.fn(() =>
      lease(credentials.mock.calls.length <= 2 ? (first ??= issuer.issue({ lifetimeMs: 3000 })) : issuer.issue()),
    );
    const jobs = await startJobs(handler(), undefined, { url: scene.broker.url, credentials });

    await expiry(first);

    // Declaring needs the consuming connection's token, and publishing the other's.
    const later = handler();
    await jobs.connection.subscribe(later, () => undefined);
    await jobs.publisher.sendToQueue(later.queue, 1);
    expect(jobs.connection.stats().reconnects).toBe(0);
    expect(credentials).toHaveBeenCalledTimes(4);
    expectNoSecret(jobs.logs);
  });

  it('asks for a fresh token on each attempt', async () => {
    const proxy = await FaultProxy.start(scene.broker.url);
    const expired = issuer.issue({ lifetimeMs: -60_000 });
    let token = issuer.issue().token;
    const options = handler();
    const jobs = await startJobs(options, undefined, { url: proxy.url, credentials: () => ({ password: token }) });

    token = expired.token;
    proxy.cut();
    await jobs.logged('refused the credentials');
    expect(jobs.health.live('amqp').amqp.status).toBe('up');
    expectNoSecret(jobs.logs, jobs.health.check('amqp'), jobs.connection.stats());
    token = issuer.issue().token;

    await jobs.publisher.sendToQueue(options.queue, 1);
    await jobs.reaches('handled', 1);
    await jobs.app.close();
    await proxy.close();
  });

  it('goes down when a token runs out with no successor, and comes back with one', async () => {
    let next = () => lease(issuer.issue({ lifetimeMs: 2000 }));
    const options = handler();
    const jobs = await startJobs(options, undefined, { url: scene.broker.url, credentials: () => next() });

    next = () => Promise.reject(new Error('the identity provider is down'));
    await until(() => jobs.health.check('amqp').amqp.message?.includes('the identity provider is down'), 'the expiry');
    next = () => lease(issuer.issue());

    await jobs.publisher.sendToQueue(options.queue, 1);
    await until(() => jobs.calls.length > 0, 'the message');
    expectNoSecret(jobs.logs);
  });

  it(`changes the bare client's permissions with updateSecret, and ends it on a bad token`, async () => {
    const password = issuer.issue({ scopes: ['rabbitmq.read:*/*'] }).token;
    const connection = await connect(scene.broker.url, { password });
    const declare = async () => (await connection.channel()).queueDeclare(name('jobs'));
    await expect(declare()).rejects.toMatchObject({ code: 'ACCESS_REFUSED' });

    await connection.updateSecret(issuer.issue().token);
    await declare();

    const refusal = await connection.updateSecret(`${password}x`).catch((error) => error);
    expect(refusal).toMatchObject({ code: 'ACCESS_REFUSED', replyCode: 530 });
    expectNoSecret(refusal, await connection.closed);
  });
}
