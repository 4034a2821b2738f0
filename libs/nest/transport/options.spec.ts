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
        durable: false,
        messageTtlMs: 5,
        expiresMs: 6,
        maxLength: 7,
        arguments: { 'x-overflow': 'reject-publish', 'x-own': 1 },
      },
      exchange: { name: 'events', type: 'direct', arguments: { 'alternate-exchange': 'rest' } },
      consuming: { prefetch: 8, ack: 'manual', routingKey: 'job' },
      runtime: {
        url: ['amqps://a', 'amqps://b'],
        topology: { mode: 'skip' },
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

  it('keep the safe default where theirs was unbounded', () => {
    expect(resolve({ prefetchCount: 0, noAck: true, maxConnectionAttempts: -1 }).consuming).toEqual({});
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
    [{ consumerTag: 'me' }, /consumerTag is not an option; .*connectionName/],
    [{ replyQueue: 'replies' }, /replyQueue must be .*direct reply-to/],
    [{ maxConnectionAttempts: 3 }, /maxConnectionAttempts must be .*startup\.timeoutMs/],
    [
      { socketOptions: { findServers: () => [] } },
      /socketOptions\.findServers is not an option; list the servers in url/,
    ],
    [
      { socketOptions: { connectionOptions: { credentials: {} } } },
      /connectionOptions\.credentials is not an option; use username/,
    ],
    [{ queueOptions: { durabel: true } }, /queueOptions\.durabel is not an option; did you mean durable/],
    [{ exchange: 'events', exchangeType: 'topics' }, /exchange\.type must be/],
    [{ urls: undefined }, /url is required/],
    [{ queue: undefined }, /queue is required/],
  ])('are refused by name, with the replacement: %j', (options, message) => {
    expect(() => resolve(options)).toThrow(
      expect.objectContaining({ code: 'CONFIG_INVALID', message: expect.stringMatching(message) }),
    );
  });
});
