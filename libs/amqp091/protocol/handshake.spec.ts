import { field, method, sized } from '../../../test/client/frames.js';
import { Script } from '../../../test/client/scripted.js';
import { channelError, connectionError } from './replies.js';

const text = (name: string, value: string) => field(name, 'S', sized(Buffer.from(value)));

describe('the handshake', () => {
  it.each([
    ['PLAIN', Buffer.from('\0app\0s3cret')],
    ['AMQPLAIN', Buffer.concat([text('LOGIN', 'app'), text('PASSWORD', 's3cret')])],
    ['EXTERNAL', Buffer.alloc(0)],
    ['ANONYMOUS', Buffer.alloc(0)],
  ] as const)('logs in with %s', (mechanism, response) => {
    const script = new Script({ mechanism });
    script.greet();
    expect(script.sent()).toMatchObject([{ name: 'connection.start-ok', mechanism, response }]);
  });

  it("adds the user's client properties, and keeps the capabilities that it relies on", () => {
    const clientProperties = { team: 'fleet', capabilities: { extra: true, consumer_cancel_notify: false } };
    const script = new Script({ connectionName: 'billing', clientProperties });
    script.greet();
    expect(script.sent()[0].clientProperties).toMatchObject({
      connection_name: 'billing',
      team: 'fleet',
      capabilities: { extra: true, consumer_cancel_notify: true, 'connection.blocked': true },
    });
  });

  it.each([
    [{}, {}, [2047, 131_072, 60]],
    [{ channelMax: 5, frameMax: 4096, heartbeatSeconds: 0 }, {}, [5, 4096, 0]],
    [{ channelMax: 9999, frameMax: 2 ** 20, heartbeatSeconds: 600 }, {}, [2047, 131_072, 600]],
    [{ channelMax: 0, frameMax: 0 }, {}, [2047, 131_072, 60]],
    [{ channelMax: 5 }, { channelMax: 0, frameMax: 0, heartbeat: 0 }, [5, 0, 0]],
  ])('answers the wishes %j and the offer %j with %j', (settings, offer, [channelMax, frameMax, heartbeat]) => {
    const script = new Script(settings);
    script.greet();
    script.tune(offer);
    script.receive(method(0, 'connection.open-ok'));
    expect(script.sent().slice(1)).toMatchObject([{ channelMax, frameMax, heartbeat }, { vhost: 'fleet' }]);
    expect(script.heartbeatMs).toBe(heartbeat * 1000);
  });

  it.each([
    ['3.13.7', true],
    ['4.0.9', true],
    ['4.1.0', false],
  ])('knows whether RabbitMQ %s takes a frameMax of 4096', (version, taken) => {
    const script = new Script({ frameMax: 4096 });
    script.greet('PLAIN', { product: 'RabbitMQ', version });
    script.tune();
    expect(script.sentNames().includes('connection.tune-ok')).toBe(taken);
  });

  it.each([
    [{ mechanism: 'EXTERNAL' }, 'AUTH_FAILED', 'it offers PLAIN, SCRAM-SHA-256, but not'],
    [{ mechanism: 'SCRAM-SHA-256' }, 'CONFIG_INVALID', 'not available over AMQP 0-9-1'],
    [{ password: 'a\0b' }, 'CONFIG_INVALID', 'NUL'],
    [{ clientProperties: { load: NaN } }, 'CONFIG_INVALID', 'clientProperties.load must be a finite number'],
  ] as const)('sends no credentials with %j', async (settings, code, problem) => {
    const script = new Script(settings);
    script.greet('PLAIN SCRAM-SHA-256');
    await expect(script.session.opened).rejects.toMatchObject({ code, message: expect.stringContaining(problem) });
    expect(script.sent()).toEqual([]);
  });

  it.each([
    ['a challenge', method(0, 'connection.secure'), 'AUTH_FAILED'],
    ['a method out of turn', method(0, 'connection.open-ok'), 'PROTOCOL_ERROR'],
    ['a frame on a channel', method(1, 'channel.open-ok'), 'PROTOCOL_ERROR'],
    ['frames too small for anything', method(0, 'connection.tune', { frameMax: 8 }), 'PROTOCOL_ERROR'],
  ])('fails on %s', async (_fault, frame, code) => {
    const script = new Script();
    script.greet();
    script.receive(frame);
    await expect(script.session.opened).rejects.toMatchObject({ code });
    expect(script.down).toBe(true);
  });

  it.each([
    [403, 'ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN', 'AUTH_FAILED'],
    [530, 'NOT_ALLOWED - vhost fleet not found', 'ACCESS_REFUSED'],
    [530, "NOT_ALLOWED - access to vhost 'fleet' refused for user 'app'", 'ACCESS_REFUSED'],
    [
      530,
      "NOT_ALLOWED - access to vhost 'fleet' refused for user 'app': connection limit (1) is reached",
      'CONNECT_FAILED',
    ],
    [530, 'NOT_ALLOWED - connection refused: node connection limit (1) is reached', 'CONNECT_FAILED'],
    [541, "INTERNAL_ERROR - access to vhost 'fleet' refused for user 'app': vhost 'fleet' is down", 'CONNECT_FAILED'],
    [320, 'CONNECTION_FORCED - Node was put into maintenance mode', 'CONNECT_FAILED'],
    [530, 'NOT_ALLOWED - negotiated frame_max = 4096 is lower than the minimum allowed value (8192)', 'CONFIG_INVALID'],
  ])('takes the refusal %d %s as %s', async (replyCode, replyText, code) => {
    const script = new Script();
    script.greet();
    script.receive(method(0, 'connection.close', { replyCode, replyText }));
    const retryable = code === 'CONNECT_FAILED';
    await expect(script.session.opened).rejects.toMatchObject({ code, replyCode, replyText, retryable });
    expect(script.sentNames().at(-1)).toBe('connection.close-ok');
  });
});

describe("the broker's reply codes", () => {
  it.each([
    [403, '', 'ACCESS_REFUSED'],
    [404, '', 'NOT_FOUND'],
    [405, '', 'RESOURCE_LOCKED'],
    [406, 'unknown delivery tag 1', 'PRECONDITION_FAILED'],
    [406, "inequivalent arg 'durable'", 'TOPOLOGY_MISMATCH'],
  ])('%d %s on a channel is %s', (replyCode, replyText, code) => {
    expect(channelError({ replyCode, replyText })).toMatchObject({ code, replyCode, replyText });
  });

  it.each([
    [320, 'shutdown', 'CONNECTION_LOST'],
    [501, '', 'PROTOCOL_ERROR'],
    [540, '', 'UNSUPPORTED'],
    [541, 'INTERNAL_ERROR', 'CONNECTION_LOST'],
    [541, 'Feature `transient_nonexcl_queues` is deprecated.', 'UNSUPPORTED'],
  ])('%d %s on a connection is %s', (replyCode, replyText, code) => {
    expect(connectionError('amqp://mq', { replyCode, replyText })).toMatchObject({ code, replyCode, replyText });
  });
});
