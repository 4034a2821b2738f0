import { inspect } from 'node:util';
import { Headers, Query } from '@nestjs/common';
import { Payload } from '@nestjs/microservices';
import { AmqpModule, AmqpSubscribe } from 'nestjs-amqp-kit';
import { freePort } from '../../scripts/broker/ports.mjs';
import { compileApp, startApp } from '../support/app.js';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { OVER_AMQP10 } from '../support/driver.js';
import { handlers } from '../support/inbox.js';
import { useObserver } from '../support/observer.js';
import { until } from '../support/wait.js';

const SECRET = 'hunter2secret';
/** Longer than a test may take, so a boot that waits for it fails its test. */
const PATIENT = { timeoutMs: 600_000 };

const failureOf = (work: Promise<unknown>) =>
  work.then(
    () => Promise.reject(new Error('It did not fail')),
    (error) => error,
  );
const printed = (...values: unknown[]) => inspect(values, { depth: 10, showHidden: true });

describeBroker('a boot that cannot work', () => {
  const observer = useObserver();

  it.each([
    [{ prefetch: 5 }, 'prefetch is not an option; write defaults.prefetch'],
    [{ startup: { timeoutMS: 5 } }, 'startup.timeoutMS is not an option; did you mean timeoutMs?'],
    [{ defaults: { prefetch: 'many' } }, "defaults.prefetch must be a whole number from 1 to 65535, not 'many'"],
    [
      { topology: { queues: [{ name: 'q', arguments: { 'x-message-ttl': '1m' } }] } },
      'queues[0].arguments.x-message-ttl',
    ],
    [{ tls: { certificate: 'x' } }, 'tls.certificate is not an option'],
    [{ globalEnhancers: ['middleware'] }, 'globalEnhancers[0] must be one of'],
    [{ url: undefined }, 'url must be a string, not undefined; is its environment variable set?'],
    [{ uri: `amqp://app:${SECRET}@127.0.0.1` }, 'uri is not an option; write url'],
    [{ url: `http://app:${SECRET}@127.0.0.1` }, 'amqp://'],
    [{ url: `amqp://app:${SECRET}#1@127.0.0.1` }, '%23'],
    [{ url: `amqp://app:${SECRET}%@127.0.0.1` }, '%'],
    [{ url: SECRET }, 'url'],
  ])('refuses the options %j', async (options: any, text) => {
    const error = await failureOf(compileApp(options));
    expect(error).toMatchObject({ code: 'CONFIG_INVALID', message: expect.stringContaining(text) });
    expect(printed(error)).not.toContain(SECRET);
  });

  it('refuses a name that a factory returns, and a factory that returns nothing', async () => {
    const root = (result) => ({ imports: [AmqpModule.forRootAsync({ useFactory: () => result })] });
    await expect(compileApp(null, root({ url: brokerUrl, name: 'other' }))).rejects.toThrow('name goes beside');
    await expect(compileApp(null, root(undefined))).rejects.toThrow('the options must be an object');
  });

  it.each([
    ['password', { password: SECRET }, { code: 'AUTH_FAILED', replyCode: 403 }],
    ['vhost', { vhost: 'no-such-vhost' }, { replyCode: 530, message: expect.stringContaining('no-such-vhost') }],
  ])('names a wrong %s without waiting for the timeout', async (_, options, expected) => {
    const { app, logs } = await compileApp({ ...options, startup: PATIENT });
    const error = await failureOf(app.init());
    // AMQP 1.0 has no reply codes.
    const { replyCode: _replyCode, ...withoutReplyCode } = expected;
    expect(error).toMatchObject(OVER_AMQP10 ? withoutReplyCode : expected);
    expect(error.message).toContain(new URL(brokerUrl).hostname);
    expect(printed(error, logs)).not.toContain(SECRET);
  });

  it('rejects with the last cause when the port stays closed', async () => {
    const port = await freePort();
    const { app, logs } = await compileApp({
      url: `amqp://app:${SECRET}@127.0.0.1:${port}`,
      startup: { timeoutMs: 300 },
    });
    const error = await failureOf(app.init());
    expect(error).toMatchObject({ code: 'CONNECT_FAILED', message: expect.stringMatching(`${port}.*ECONNREFUSED`) });
    expect(printed(error, logs)).not.toContain(SECRET);
  });

  it('logs a closed port while it still waits', async () => {
    const port = await freePort();
    const { app, logs } = await compileApp({ url: `amqp://127.0.0.1:${port}`, startup: { timeoutMs: 1_500 } });
    const boot = failureOf(app.init()).then(() => 'gave up');
    const logged = until(() => logs.some(({ message }) => message.includes('ECONNREFUSED')), 'the log line');
    expect(await Promise.race([boot, logged.then(() => 'logged')])).toBe('logged');
  });

  it('boots unhealthy with wait: false', async () => {
    const { health } = await startApp(
      { url: `amqp://app:${SECRET}@127.0.0.1:${await freePort()}`, startup: { wait: false, ...PATIENT } },
      { providers: [handlers({ on: [{ queue: 'jobs' }] })] },
    );
    await until(() => printed(health.check('amqp')).includes('ECONNREFUSED'), 'the cause');
    expect(health.check('amqp').amqp.status).toBe('down');
    expect(printed(health.check('amqp'))).not.toContain(SECRET);
  });

  it('reports every conflict together, names the handlers, and declares nothing', async () => {
    const [exchange, direct, a, b, c, d] = ['topic', 'direct', 'a', 'b', 'c', 'd'].map(uniqueName);
    class Odd {
      @AmqpSubscribe({ queue: { temporary: true } }) http(@Query() _query, @Headers('id') _id) {}
      @AmqpSubscribe({ queue: { temporary: true } }) three(_payload, _context, _more) {}
      @AmqpSubscribe({ queue: { temporary: true }, batch: { size: 2, waitMs: 1 } }) field(@Payload('id') _id) {}
    }
    const Handlers = handlers({
      typo: [{ queue: a, routingkey: 'x' } as any],
      homeless: [{ exchange }],
      left: [{ exchange, routingKey: 'a.*', queue: b, prefetch: 1 }],
      right: [{ exchange, routingKey: '*.b', queue: b, prefetch: 2 }],
      quorum: [{ queue: { name: c, type: 'quorum', maxPriority: 5 } }],
      classic: [{ queue: { name: c, type: 'classic' } }],
      keyless: [{ exchange: { name: direct, type: 'direct' }, queue: d }],
      fanout: [{ exchange: { name: direct, type: 'fanout' }, routingKey: 'k', queue: { temporary: true } }],
      bulk: [{ queue: { temporary: true }, batch: { size: 10, waitMs: 1 }, prefetch: 5 }],
    });
    const error = await failureOf(
      startApp({ subscriptions: { 'Handlers.lefft': {} } }, { providers: [Handlers, Odd] }),
    );

    expect(error.code).toBe('CONFIG_INVALID');
    const problems = [
      /Handlers.typo: routingkey is not an option; did you mean routingKey/,
      /Handlers.homeless: queue is required/,
      /Handlers.left .* and Handlers.right .* overlap/,
      /Handlers.left and Handlers.right .* must agree on prefetch/,
      /Handlers.quorum: maxPriority needs a classic queue/,
      /Handlers.quorum and Handlers.classic declare .* differently \(x-queue-type is quorum and classic/,
      /Handlers.quorum and Handlers.classic all take every message/,
      /Handlers.keyless: .* needs a routingKey/,
      /Handlers.keyless and Handlers.fanout declare exchange .* differently/,
      /Handlers.bulk: a batch of 10 can't fill/,
      /subscriptions.Handlers.lefft names no handler; did you mean Handlers.left/,
      /Odd.http: parameter 1 has an HTTP decorator/,
      /Odd.http: parameter 2 has an HTTP decorator/,
      /Odd.three: nothing is left for parameter 3/,
      /Odd.field: a batch is an array/,
    ];
    expect(problems.filter((problem) => !problem.test(error.message))).toEqual([]);
    expect(await observer.hasQueue(d)).toBe(false);
  });
});
