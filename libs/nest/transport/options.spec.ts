import { resolveConnectOptions } from '../../core/connection-settings.js';
import { resolveTransport } from './options.js';

const base = { urls: ['amqp://mq'], queue: 'jobs' };
const resolve = (options: object) => resolveTransport({ ...base, ...options }, 'AmqpServer');

describe(`the built-in transport's options`, () => {
  it('become ours', () => {
    const settings = resolve({
      urls: ['amqps://a', 'amqps://b'],
      queueOptions: {
        durable: false,
        messageTtl: '5',
        expires: 6,
        maxLength: 7,
        overflow: 'reject-publish',
        arguments: { 'x-own': 1 },
      },
      prefetchCount: 8,
      isGlobalPrefetchCount: true,
      noAck: false,
      noAssert: true,
      persistent: false,
      headers: { app: 'shop' },
      exchange: 'events',
      exchangeType: 'direct',
      exchangeArguments: { 'alternate-exchange': 'rest' },
      routingKey: 'job',
      maxMessageSize: 9,
      gracePeriod: 10,
      socketOptions: {
        heartbeatIntervalInSeconds: 11,
        reconnectTimeInSeconds: 12,
        connectionOptions: {
          ca: 'PEM',
          timeout: 13,
          noDelay: true,
          clientProperties: { connection_name: 'shop', team: 'a' },
        },
      },
    });
    expect(settings).toEqual({
      queue: {
        name: 'jobs',
        mode: 'skip',
        durable: false,
        messageTtlMs: 5,
        expiresMs: 6,
        maxLength: 7,
        arguments: { 'x-overflow': 'reject-publish', 'x-own': 1 },
      },
      exchange: { name: 'events', type: 'direct', arguments: { 'alternate-exchange': 'rest' } },
      noAssert: true,
      consuming: { prefetch: 8, ack: 'manual', routingKey: 'job' },
      runtime: {
        url: ['amqps://a', 'amqps://b'],
        defaults: { publish: { persistent: false, headers: { app: 'shop' } } },
        limits: { maxInboundBodyBytes: 9 },
        shutdownTimeoutMs: 10,
        heartbeatSeconds: 11,
        reconnect: { maxDelayMs: 12_000 },
        connectTimeoutMs: 13,
        tls: { ca: 'PEM' },
        connectionName: 'shop',
        clientProperties: { team: 'a' },
      },
    });
  });

  it('yield to their twins among ours', () => {
    const settings = resolve({ url: 'amqp://ours', prefetch: 1, prefetchCount: 2, ack: 'auto', noAck: false });
    expect(settings).toMatchObject({ runtime: { url: 'amqp://ours' }, consuming: { prefetch: 1, ack: 'auto' } });
  });

  it.each([
    [{ prefetchCount: 0 }, { prefetch: 65_535 }],
    [{ prefetchCount: 100_000 }, { prefetch: 65_535 }],
    [{ prefetchCount: NaN, noAck: true, maxConnectionAttempts: -1 }, {}],
  ])('keep a bound where theirs had none: %j', (options, consuming) => {
    expect(resolve(options).consuming).toEqual(consuming);
  });

  it('take fractions, Infinity, and the NaN of an unset variable', () => {
    const socketOptions = { reconnectTimeInSeconds: 0.25, heartbeatIntervalInSeconds: NaN };
    const { runtime } = resolve({ maxMessageSize: NaN, gracePeriod: Infinity, socketOptions });
    expect(runtime).toMatchObject({ reconnect: { maxDelayMs: 250 }, shutdownTimeoutMs: 2 ** 31 - 1 });
    expect([runtime.limits, runtime.heartbeatSeconds]).toEqual([{}, undefined]);
  });

  it('default to localhost and a temporary queue, with a warning for each', () => {
    const warnings: string[] = [];
    expect(resolveTransport({ exchange: '' }, 'AmqpServer', warnings)).toMatchObject({
      runtime: { url: 'amqp://localhost' },
      queue: { temporary: true },
      exchange: undefined,
    });
    expect(warnings).toEqual([expect.stringContaining('amqp://localhost'), expect.stringContaining('temporary')]);
  });

  it.each([
    [{ queueOptions: { durabel: true } }, /^queueOptions\.durabel is ignored; did you mean durable/],
    [{ socketOptions: { ca: 'PEM' } }, /^socketOptions\.ca is ignored/],
    [{ socketOptions: { connectionOptions: { family: 4, port: 1 } } }, /connectionOptions\.family is ignored/],
    [{ socketOptions: { connectionOptions: { rejectUnauthorized: false } } }, /TLS options .* are ignored/],
    [{ replyQueue: 'replies' }, /^replyQueue is ignored/],
  ])('are warned of where they have no effect: %j', (options, warning) => {
    const warnings: string[] = [];
    resolveTransport({ ...base, ...options }, 'AmqpClientProxy', warnings);
    expect(warnings).toEqual([expect.stringMatching(warning)]);
  });

  it('turn mandatory off only for what goes through a delayed-message exchange', () => {
    const delayed = { exchange: 'later', exchangeType: 'x-delayed-message' };
    expect(resolve({ ...delayed, wildcards: true }).runtime.defaults).toEqual({ publish: { mandatory: false } });
    expect(resolve(delayed).runtime.defaults).toEqual({ publish: {} });
  });

  it('let a queue option win over its argument, as amqplib does', () => {
    const table = { 'x-message-ttl': 1, 'x-overflow': 'drop-head', 'x-max-length': 3 };
    expect(resolve({ queueOptions: { messageTtl: 2, overflow: 'reject-publish', arguments: table } }).queue).toEqual({
      name: 'jobs',
      messageTtlMs: 2,
      arguments: { 'x-overflow': 'reject-publish', 'x-max-length': 3 },
    });
  });

  it.each([
    ['amqp://mq//', { endpoint: { vhost: '/' }, heartbeatSeconds: 9 }],
    ['amqp://me:pw@mq/a/b?locale=en_US&heartbeat=3', { endpoint: { vhost: 'a/b' }, heartbeatSeconds: 3 }],
    [{ hostname: 'mq', protocol: '', port: NaN }, { endpoint: { label: 'amqp://mq:5672' } }],
  ])('read the URL %j as amqplib does', (url, target) => {
    const { runtime } = resolve({ urls: [url], socketOptions: { heartbeatIntervalInSeconds: 9 } });
    expect(resolveConnectOptions(runtime.url, runtime, ['amqp'])).toMatchObject([target]);
  });

  it(`give a server as long to connect as Nest's attempts would take`, () => {
    expect(resolve({ maxConnectionAttempts: 21 })).toMatchObject({
      dialing: { giveUpAfterMs: 100_000 },
      runtime: { startup: { timeoutMs: 130_000 } },
    });
    expect(resolve({ maxConnectionAttempts: 21, startup: { timeoutMs: 5 } }).dialing).toBeUndefined();
  });

  it('name the exchange after the queue with wildcards, and make a temporary queue of the empty name', () => {
    expect(resolve({ wildcards: true }).exchange).toBe('jobs');
    expect(resolve({ queue: '', queueOptions: { durable: true } }).queue).toMatchObject({ temporary: true });
  });

  it.each(['a/b', 'a%2Fb'])('read a URL given as an object, with the vhost %s', (vhost) => {
    const { runtime } = resolve({
      urls: [{ hostname: '::1', port: 5673, username: 'us:er', password: 'p@ss#%', vhost, heartbeat: 3 }],
    });
    expect(resolveConnectOptions(runtime.url, runtime, ['amqp'])).toMatchObject([
      {
        endpoint: { host: '::1', port: 5673, vhost: 'a/b' },
        username: 'us:er',
        password: 'p@ss#%',
        heartbeatSeconds: 3,
      },
    ]);
  });

  it.each([
    [
      { socketOptions: { connectionOptions: { credentials: { mechanism: 'GSSAPI' } } } },
      /credentials\.mechanism must be one of 'PLAIN'/,
    ],
    [{ socketOptions: { reconnectTimeInSeconds: 'soon' } }, /reconnectTimeInSeconds must be a number/],
    [{ exchange: 'events', exchangeType: 'topics' }, /exchange\.type must be/],
    [{ urls: undefined }, /url is required/],
    [{ queue: undefined }, /queue is required/],
  ])('are refused by name, with the replacement: %j', (options, message) => {
    expect(() => resolve(options)).toThrow(
      expect.objectContaining({ code: 'CONFIG_INVALID', message: expect.stringMatching(message) }),
    );
  });
});
