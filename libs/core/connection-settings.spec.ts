import { hostname } from 'node:os';
import { connectionSettingsShape, resolveConnectOptions } from './connection-settings.js';
import { DEFAULT_LIMITS } from './message.js';
import { object, parse } from './schema.js';

const SCHEMES = ['amqp', 'amqps'];
const check = (settings: unknown) => parse(object(connectionSettingsShape), settings, 'Settings');

describe('connectionSettingsShape', () => {
  it('converts what comes from the environment', () => {
    const settings = {
      heartbeatSeconds: '0',
      frameMax: '0',
      tls: { rejectUnauthorized: 'false' },
      limits: { maxNesting: '3' },
    };
    expect(check(settings)).toEqual({
      heartbeatSeconds: 0,
      frameMax: 0,
      tls: { rejectUnauthorized: false },
      limits: { maxNesting: 3 },
    });
  });

  it('passes key material on untouched', () => {
    const tls = { ca: ['a', Buffer.from('b')], key: Buffer.from('k'), cert: 'c', servername: 'mq' };
    expect(check({ tls })).toEqual({ tls });
  });

  it.each([
    [{ tls: { serverName: 'mq' } }, 'tls.serverName is not an option; did you mean servername?'],
    [{ tls: { host: 'mq' } }, 'tls.host is not an option'],
    [{ tls: { key: 1234 } }, /tls.key must be .*, not a number$/],
    [{ password: 1234 }, /password must be a string, not a number$/],
    [{ mechanism: 'NTLM' }, 'mechanism must be one of'],
    [{ frameMax: 512 }, 'frameMax must be a whole number from 4096'],
    [{ heartbeatSeconds: 70_000 }, 'heartbeatSeconds'],
    [{ vhost: 'é'.repeat(128) }, 'vhost must be a string of at most 255 bytes'],
    [{ limits: { maxNesting: 100_000 } }, 'limits.maxNesting'],
  ])('refuses %j', (settings, problem) => {
    expect(() => check(settings)).toThrow(problem);
  });
});

describe('resolveConnectOptions', () => {
  it('applies the defaults', () => {
    expect(resolveConnectOptions('amqp://mq', {}, SCHEMES)).toEqual([
      {
        endpoint: { scheme: 'amqp', secure: false, host: 'mq', port: 5672, vhost: '/', label: 'amqp://mq:5672' },
        username: 'guest',
        password: 'guest',
        mechanism: 'PLAIN',
        tls: {},
        tlsFiles: {},
        connectTimeoutMs: 10_000,
        connectionName: `${hostname()}:${process.pid}`,
        clientProperties: {},
        limits: DEFAULT_LIMITS,
      },
    ]);
  });

  it('lets settings win over the URL, and never decodes them', () => {
    const url = 'amqps://a:b@mq/v?heartbeat=5&channel_max=7&verify=verify_none&server_name_indication=x';
    const settings = {
      password: '%41',
      vhost: '%2F',
      heartbeatSeconds: 0,
      channelMax: 0,
      tls: { rejectUnauthorized: true },
    };
    expect(resolveConnectOptions(url, settings, SCHEMES)[0]).toMatchObject({
      endpoint: { vhost: '%2F', label: 'amqps://mq:5671/%252F' },
      username: 'a',
      password: '%41',
      heartbeatSeconds: 0,
      channelMax: undefined,
      tls: { rejectUnauthorized: true, servername: 'x' },
    });
  });

  it('gives one result for each URL of a list', () => {
    const options = resolveConnectOptions(['amqp://a, amqp://b', 'amqps://c'], {}, SCHEMES);
    expect(options.map(({ endpoint }) => endpoint.host)).toEqual(['a', 'b', 'c']);
  });

  it.each([
    [[], {}, 'url must be a string'],
    [undefined, {}, 'url must be a string'],
    ['amqp://a,amqp://', {}, 'url[1] has no valid host'],
    ['rabbitmq-stream://a', {}, 'this driver serves amqp:// and amqps://'],
    ['amqps://a,amqp://b', { tls: { ca: 'pem' } }, 'tls is set, but url[1] starts with amqp://'],
  ])('refuses %j with %j', (url, settings, problem) => {
    expect(() => resolveConnectOptions(url as string, settings, SCHEMES)).toThrow(
      expect.objectContaining({ code: 'CONFIG_INVALID', message: expect.stringContaining(problem) }),
    );
  });
});
