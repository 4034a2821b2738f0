import { inspect } from 'node:util';
import { compileApp, startApp } from '../support/app.js';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { OVER_AMQP10 } from '../support/driver.js';
import { jobsProvider, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

const containing = expect.stringContaining;

describeBroker('starting', () => {
  const witness = useWitness();
  const proxy = useProxy();
  const handler = () => ({ queue: uniqueName('jobs'), retry: false });

  it('waits for a broker that comes late, and is consuming when it returns', async () => {
    const options = handler();
    proxy().refuse();
    const starting = startJobs(options, undefined, { url: proxy().url });
    await until(() => proxy().refused > 4, 'several attempts');

    proxy().accept();
    await starting;

    expect((await witness.channel.checkQueue(options.queue)).consumerCount).toBe(1);
  });

  it('says once, at a level that a testing module prints, what the boot waits for', async () => {
    proxy().refuse();
    const { app, logs } = await compileApp({ url: proxy().url });
    const starting = app.init();
    await until(() => proxy().refused > 2, 'several attempts');
    proxy().accept();
    await starting;

    expect(logs.filter(({ level }) => level === 'error')).toMatchObject([
      { message: expect.stringMatching(`^Waiting for the broker until startup.timeoutMs: .*:${proxy().port}`) },
    ]);
  });

  it('lists the handlers that it found, or says that there are none', async () => {
    const found = ({ logs }) => logs.map(({ message }) => message).filter((message) => message.startsWith('Found'));

    expect(found(await startApp())).toEqual([containing('Found no handlers')]);
    expect(found(await startJobs({ ...handler(), name: 'charge' }))).toEqual(['Found 1 handler: charge']);
  });

  it('gives up at startup.timeoutMs with the last cause, and leaves no socket', async () => {
    proxy().silence();
    const starting = startJobs(handler(), undefined, {
      url: proxy().url,
      connectTimeoutMs: 50,
      startup: { timeoutMs: 1000 },
    });

    await expect(starting).rejects.toMatchObject({
      code: 'CONNECT_FAILED',
      message: containing('startup.timeoutMs (1000 ms)'),
      cause: { message: containing(`127.0.0.1:${proxy().port}`) },
    });
    await until(() => proxy().openConnections.length === 0, 'the sockets to close');
  });

  it('boots unhealthy with wait: false, holds publishes, and heals', async () => {
    const options = handler();
    proxy().refuse();
    const jobs = await startJobs(options, undefined, { url: proxy().url, startup: { wait: false } });
    const early = jobs.publisher.sendToQueue(options.queue, 1);

    expect(jobs.connection.status).toBe('connecting');
    expect([jobs.health.check('amqp').amqp.status, jobs.health.live('amqp').amqp.status]).toEqual(['down', 'up']);
    proxy().accept();
    await early;
    await jobs.reaches('handled', 1);
    await jobs.becomes('ready');
  });

  it('moves on to the next URL when the first is dead', async () => {
    proxy().refuse();

    const { connection, logs } = await startJobs(handler(), undefined, {
      url: [proxy().url, brokerUrl],
      reconnect: false,
    });

    expect([connection.status, proxy().refused]).toEqual(['ready', 2]);
    expect(logs.filter(({ level }) => level === 'error')).toEqual([]);
  });

  it.each([
    ['a wrong password', { password: 'wrong-s3cret' }, 'AUTH_FAILED', 403],
    ['an unknown vhost', { vhost: 'test.no-such-vhost' }, 'ACCESS_REFUSED', 530],
  ])('rejects %s at once', async (_, options, code, replyCode) => {
    const { app, logs } = await compileApp({ ...options, startup: { timeoutMs: 600_000 } });

    const error = await app.init().catch((thrown) => thrown);

    // AMQP 1.0 has no reply codes.
    expect(error).toMatchObject({ code, ...(!OVER_AMQP10 && { replyCode }), retryable: false });
    expect(inspect([error, logs], { depth: 9 })).not.toContain('s3cret');
  });

  it('names every conflicting queue with its handler and argument, and deletes nothing', async () => {
    const queues = ['one', 'two'].map(uniqueName);
    for (const queue of queues) await witness.channel.assertQueue(queue, { messageTtl: 600_000 });
    await witness.send('', queues[0], ['kept']);
    const providers = queues.map((queue, n) => jobsProvider({ queue, name: `handler${n}`, retry: false }));

    const error = await startApp({ startup: { timeoutMs: 600_000 } }, { providers }).catch((thrown) => thrown);

    expect(error.code).toBe('TOPOLOGY_MISMATCH');
    expect(error.message.split('\n').sort()).toEqual([
      ...queues.map((queue, n) => expect.stringMatching(`handler${n}.*${queue}.*x-message-ttl.*'check'`)),
      '2 problems:',
    ]);
    expect(await witness.count(queues[0])).toBe(1);
  });

  it(`uses a queue as it is in 'check' mode, and says what is missing`, async () => {
    const options = handler();
    await witness.channel.assertQueue(options.queue, { messageTtl: 600_000 });
    const start = () => startJobs(options, undefined, { topology: { mode: 'check' } });

    await expect(start()).rejects.toMatchObject({ code: 'NOT_FOUND', message: containing(`${options.queue}.dead`) });
    await witness.channel.assertQueue(`${options.queue}.dead`);

    expect((await start()).connection.status).toBe('ready');
  });

  it('sends a TTL from the environment as a number', async () => {
    const name = uniqueName('jobs');
    await witness.channel.assertQueue(name, { messageTtl: 60_000 });

    const { connection } = await startJobs({ queue: { name, messageTtlMs: '60000' }, retry: false });

    expect(connection.status).toBe('ready');
  });

  it.each([
    ['a lifetime for expiresAt', { password: 'a', expiresAt: 3600 }, 'a point in time'],
    ['no password', { token: 'a' }, 'must return'],
  ])('rejects credentials with %s at once', async (_, given, text) => {
    const starting = startApp({ credentials: () => given, startup: { timeoutMs: 600_000 } });

    await expect(starting).rejects.toMatchObject({ code: 'CONFIG_INVALID', message: containing(text) });
  });

  it('tries a failing credentials function again, and logs nothing of what it threw but a message', async () => {
    const request = { client_secret: 's3cret' };
    const credentials = jest
      .fn()
      .mockRejectedValueOnce(Object.assign(new Error('status 503'), { request }))
      .mockRejectedValueOnce({ request })
      .mockResolvedValue({ password: decodeURIComponent(new URL(brokerUrl).password) || 'guest', expiresAt: null });

    const { logs } = await startApp({ credentials });

    expect(credentials).toHaveBeenCalledTimes(3);
    expect(inspect(logs)).toContain('The credentials function failed: status 503');
    expect(inspect(logs)).not.toContain('s3cret');
  });
});
