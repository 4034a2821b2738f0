import { inspect } from 'node:util';
import fc from 'fast-check';
import { seeded } from '../../test/client/arbitraries.js';
import { AmqpError } from './errors.js';
import { parseUrl, splitUrls } from './url.js';

function refusalOf(url: string): AmqpError {
  try {
    parseUrl(url);
  } catch (error) {
    return error as AmqpError;
  }
  throw new Error('The URL was accepted');
}

describe('parseUrl', () => {
  it.each([
    ['amqp://mq', { host: 'mq', port: 5672, vhost: '/', secure: false, label: 'amqp://mq:5672' }],
    ['amqps://mq/', { port: 5671, vhost: '/', secure: true }],
    ['rabbitmq-stream://mq', { port: 5552, secure: false }],
    ['rabbitmq-stream+tls://mq', { port: 5551, secure: true }],
    ['ws://mq', { port: 80, secure: false, path: '', vhost: '/', label: 'ws://mq:80' }],
    ['wss://app:secret@mq/ws/a%20b', { port: 443, secure: true, path: '/ws/a%20b', vhost: '/' }],
    ['ws://[::1]:1/ws?vhost=a%2Fb', { path: '/ws', vhost: 'a/b', label: 'ws://[::1]:1/ws?vhost=a%2Fb' }],
    ['  AMQP://mq:1/\n', { scheme: 'amqp', port: 1, vhost: '/' }],
    ['amqp://mq//', { vhost: '/' }],
    ['amqp://mq/%2f', { vhost: '/' }],
    ['amqp://mq/a%2Fb%2540', { vhost: 'a/b%40', label: 'amqp://mq:5672/a%2Fb%2540' }],
    ['amqp://[::1]:5673/v', { host: '::1', port: 5673, label: 'amqp://[::1]:5673/v' }],
    ['amqp://my_broker.local:?heartbeat=5', { host: 'my_broker.local', port: 5672, vhost: '/' }],
    ['amqp://app:secret@mq/v?heartbeat=5', { label: 'amqp://mq:5672/v' }],
  ])('reads where %j points', (url, endpoint) => {
    expect(parseUrl(url).endpoint).toMatchObject(endpoint);
  });

  it.each([
    ['amqp://mq', undefined, undefined],
    ['amqp://app@mq', 'app', undefined],
    ['amqp://app:@mq', 'app', ''],
    ['amqp://:token@mq', '', 'token'],
    ['amqp://app:p@ss@mq', 'app', 'p@ss'],
    ['amqp://us%3Aer:a:b+c@mq', 'us:er', 'a:b+c'],
    ['amqp://app:%2523@mq', 'app', '%23'],
  ])('splits %s at the last @ and decodes once', (url, username, password) => {
    const parsed = parseUrl(url);
    expect([parsed.username, parsed.password, parsed.endpoint.host]).toEqual([username, password, 'mq']);
  });

  it("reads RabbitMQ's query parameters", () => {
    const query =
      'heartbeat=0&connection_timeout=500&channel_max=9&frame_max=8192&auth_mechanism=external&auth_mechanism=plain' +
      '&cacertfile=/ca.pem&certfile=%2Fc.pem&keyfile=k.pem&password=pp&verify=verify_none' +
      '&server_name_indication=disable&fail_if_no_peer_cert=true';
    expect(parseUrl(`amqps://mq?${query}`)).toMatchObject({
      heartbeatSeconds: 0,
      connectTimeoutMs: 500,
      channelMax: 9,
      frameMax: 8192,
      mechanism: 'EXTERNAL',
      tlsFiles: { ca: '/ca.pem', cert: '/c.pem', key: 'k.pem' },
      tls: { passphrase: 'pp', rejectUnauthorized: false, servername: '' },
    });
  });

  it("reads amqplib's spelling", () => {
    expect(parseUrl('amqp://mq?frameMax=0x2000&channelMax=3')).toMatchObject({ frameMax: 8192, channelMax: 3 });
  });

  it.each([
    ['', 'must start with'],
    ['localhost:5672', 'must start with'],
    ['http://mq', 'must start with'],
    ['constructor://mq', 'must start with'],
    ['amqp://', 'no valid host'],
    ['amqp://::1', 'no valid host'],
    ['amqp://[mq]', 'no valid host'],
    ['amqp://a,b', 'a whole URL for each'],
    ['amqp://mq:0', 'port'],
    ['amqp://mq?vhost=v', 'unknown query parameter vhost'],
    ['ws://mq/a b', 'needs percent-encoding'],
    ['ws://mq?cacertfile=ca.pem', 'such as wss://'],
    ['amqp://mq:65536', 'port'],
    ['amqp://mq/a/b', '%2F'],
    ['amqp://mq/v#1', '%23'],
    [`amqp://mq/${'v'.repeat(256)}`, '255 bytes'],
    ['amqp://mq?heartbeats=5', 'parameter heartbeats; did you mean heartbeat?'],
    ['amqp://mq?__proto__=5', 'unknown query parameter'],
    ['amqp://mq?heartbeat', 'no value for heartbeat'],
    ['amqp://mq?heartbeat=1.5', 'whole number'],
    ['amqp://mq?frame_max=100', 'from 4096'],
    ['amqp://mq?cacertfile=ca.pem', 'needs a TLS scheme'],
    ['amqps://mq?verify=no', 'verify_peer, verify_none'],
  ])('refuses %j', (url, hint) => {
    expect(refusalOf(url)).toMatchObject({ code: 'CONFIG_INVALID', message: expect.stringContaining(hint) });
  });

  it.each([
    ['amqp://app:QQ#ZZ@mq', '%23'],
    ['amqp://app:QQ/ZZ@mq', '%2F'],
    ['amqp://app:12?QQ=ZZ@mq', '%3F'],
    ['amqp://app:QQ%ZZ@mq', '%25'],
    ['amqp://app:QQZZ', 'port'],
    ['app:QQ://ZZ@mq', 'must start with'],
    ['amqps://mq?password=QQ&ZZ=1', 'unknown query parameter'],
  ])('refuses the ambiguous %s with a hint, and with no piece of its password', (url, hint) => {
    const error = refusalOf(url);
    expect(error.message).toContain(hint);
    expect(inspect(error)).not.toMatch(/QQ|ZZ/);
  });

  it('reads back any percent-encoded credentials and vhost', () => {
    const text = fc.string({ unit: 'binary', minLength: 1 });
    fc.assert(
      fc.property(text, text, text, (...parts) => {
        const [user, password, vhost] = parts.map(encodeURIComponent);
        const url = parseUrl(`amqp://${user}:${password}@mq/${vhost}`);
        expect([url.username, url.password, url.endpoint.vhost]).toEqual(parts);
      }),
      seeded(),
    );
  });

  it('either finds the host or refuses without a trace, whatever a raw password holds', () => {
    fc.assert(
      fc.property(fc.string({ unit: fc.constantFrom('QQ', '1', ...'@:/?#%&=[], ') }), (password) => {
        const url = `amqp://app:${password}@mq`;
        let label: string;
        try {
          label = parseUrl(url).endpoint.label;
        } catch {
          return expect(inspect(refusalOf(url))).toMatch(/^(?!.*QQ).*CONFIG_INVALID/s);
        }
        expect(label).toBe('amqp://mq:5672');
      }),
      seeded(),
    );
  });
});

describe('splitUrls', () => {
  it('splits between URLs, and not at a comma in a password', () => {
    expect(splitUrls('amqp://app:a,b@one, amqps://two')).toEqual(['amqp://app:a,b@one', ' amqps://two']);
  });
});
