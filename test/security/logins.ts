import { connect } from 'nestjs-amqp-kit/client';
import { compileApp } from '../support/app.js';
import { startJobs } from '../support/handlers.js';
import { manage } from '../support/management.js';
import { CertificateAuthority, tlsUrl } from '../support/tls.js';
import { until } from '../support/wait.js';
import { expectNoSecret, name, type Scene } from './scene.js';

export function loginTests(scene: Scene, authority: CertificateAuthority): void {
  const stranger = new CertificateAuthority();
  const ca = authority.root.cert;
  const url = () => tlsUrl(scene.broker);

  async function certified(issuer = authority) {
    const { username } = await scene.user();
    const { cert, key, certFile, keyFile } = issuer.issue(username);
    return { username, certFile, keyFile, options: { mechanism: 'EXTERNAL', tls: { ca, cert, key } } };
  }

  /** The broker refuses a user id that isn't the connection's. */
  async function worksAs(userId: string, options: object) {
    const queue = name('jobs');
    const jobs = await startJobs({ queue, retry: false }, undefined, options);
    await jobs.publisher.sendToQueue(queue, 1, { userId });
    await jobs.reaches('handled', 1);
    expectNoSecret(jobs.logs, jobs.connection.stats(), jobs.health.check('amqp'), jobs.connection, jobs.publisher);
  }

  it('works over TLS with a private CA', async () => {
    const user = await scene.user();
    await worksAs(user.username, { ...user, url: url(), tls: { ca } });
  });

  it('works with a client certificate and EXTERNAL', async () => {
    const { username, options } = await certified();
    await worksAs(username, { url: url(), ...options });
  });

  it(`works with the certificates and the mechanism in the URL's query`, async () => {
    const { username, certFile, keyFile } = await certified();
    const query = new URLSearchParams({
      cacertfile: authority.root.certFile,
      certfile: certFile,
      keyfile: keyFile,
      auth_mechanism: 'external',
    });
    await worksAs(username, { url: `${url()}?${query}` });
  });

  it('works with AMQPLAIN', async () => {
    const user = await scene.user();
    await worksAs(user.username, { ...user, mechanism: 'AMQPLAIN' });
  });

  (scene.hasAnonymous ? it : it.skip)('works with ANONYMOUS, which sends no password', () =>
    worksAs('guest', { url: scene.broker.url, password: 's3cret-unused', mechanism: 'ANONYMOUS' }),
  );

  it.each([
    ['an unknown CA', async () => ({ url: url() }), /certificate/],
    [
      'a certificate for another host',
      async () => ({ url: url().replace('localhost', '127.0.0.1'), tls: { ca } }),
      /altnames/,
    ],
    ['a client certificate from a stranger', async () => ({ url: url(), ...(await certified(stranger)).options }), /./],
    ['EXTERNAL with no certificate', async () => ({ url: url(), tls: { ca }, mechanism: 'EXTERNAL' }), /EXTERNAL/],
    [
      'a wrong password in the URL',
      async () => ({ url: url().replace('//', '//app:s3cret@'), tls: { ca }, password: undefined }),
      /credentials/,
    ],
  ])('refuses %s, says so, and shows no secret', async (_, options, cause) => {
    const given = { password: 's3cret', ...(await options()) };
    const { app, logs, health } = await compileApp({ ...given, reconnect: false });
    const { url: address, ...settings } = given;

    const errors = await Promise.all(
      [app.init(), connect(address, settings)].map((attempt) => attempt.catch((error) => error)),
    );

    for (const error of errors) {
      expect(error).toMatchObject({
        code: expect.stringMatching(/CONNECT_FAILED|AUTH_FAILED/),
        message: expect.stringMatching(cause),
      });
    }
    expectNoSecret(errors, logs, health.check('amqp'), health.live('amqp'));
  });

  it('asks for a restart when a fixed password stops working', async () => {
    const user = await scene.user();
    const jobs = await startJobs({ queue: name('jobs'), retry: false }, undefined, user);

    await manage(scene.broker, 'DELETE', `users/${user.username}`);

    await until(() => jobs.health.live('amqp').amqp.status === 'down', 'liveness to go down');
    expectNoSecret(jobs.logs, jobs.health.check('amqp'), jobs.health.live('amqp'), jobs.connection.stats());
  });

  it.each(['PLAIN', 'EXTERNAL'])('works for the bare client over TLS with %s', async (mechanism) => {
    const { username, password } = await scene.user();
    const { cert, key } = authority.issue(username);
    const options = mechanism === 'PLAIN' ? { username, password, tls: { ca } } : { mechanism, tls: { ca, cert, key } };
    const connection = await connect(url(), options);
    const channel = await connection.channel({ confirm: true });
    const { queue } = await channel.queueDeclare('');
    const body = Buffer.alloc(300_000, 'many TLS records');

    await channel.publishConfirmed('', queue, body, { userId: username });

    expect((await channel.get(queue)).body.equals(body)).toBe(true);
    expectNoSecret(connection, channel);
    await connection.close();
  });
}
