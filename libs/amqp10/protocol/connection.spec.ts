import { Script } from '../../../test/amqp10/scripted.js';
import { hex } from '../../../test/amqp10/values.js';
import { AmqpError } from '../../core/errors.js';
import { SASL_HEADER } from '../codec/frames.js';
import { STANDARD } from '../codec/message.js';
import { SenderLink } from './sender-link.js';

describe('a connection', () => {
  it.each([
    ['AMQP\0\0\x09\x01', 'leave out the driver option'],
    ['AMQP\0\x01\0\0', 'without the SASL layer'],
    ['HTTP/1.1', 'management port'],
    ['\x15\x03\x03\0\x02\x02\x46\0', 'amqps://'],
  ])('says what to do when the peer answers %j', async (header, advice) => {
    const script = new Script();

    script.receiveBytes(Buffer.from(header, 'latin1'));

    await expect(script.connection.opened).rejects.toMatchObject({
      code: 'PROTOCOL_ERROR',
      message: expect.stringContaining(advice),
    });
  });

  it('does not take an open in place of logging in', async () => {
    const script = new Script();
    script.receiveBytes(SASL_HEADER);

    script.receive({ kind: 'open', containerId: 'hasty' });

    await expect(script.connection.opened).rejects.toMatchObject({ code: 'PROTOCOL_ERROR' });
  });

  it.each([
    [false, 'CONNECTION_LOST'],
    [true, 'ACCESS_REFUSED'],
  ])('takes a hang-up after logging in for a refusal only after a silence (%s)', async (silence, code) => {
    const script = new Script().logIn();
    if (silence) script.expire();

    script.connection.onLost(new AmqpError('CONNECTION_LOST', 'the peer closed the socket'));

    await expect(script.connection.opened).rejects.toMatchObject({ code });
  });

  it("beats at half the broker's idle timeout, even with heartbeats off, and leaves no timer", () => {
    const script = Script.open({ idleTimeOut: 1000 }, { heartbeatSeconds: 0 });

    script.expire();

    expect([script.out.written(), [...script.deadlines.values()]]).toEqual([hex('00000008 02000000'), [500]]);
    script.connection.destroy();
    expect(script.deadlines.size).toBe(0);
  });

  it('shares sessions only when the channels run short', () => {
    const { connection } = Script.open({ channelMax: 7 });

    const channels = Array.from(
      { length: 8 },
      () => new SenderLink(connection.session(), { attachment: {}, conventions: STANDARD }).session.channel,
    );

    expect(channels).toEqual([0, 1, 2, 3, 0, 1, 2, 3]);
    expect(connection.session({ alone: true }).channel).toBe(4);
  });

  it('gives up on an attach that is not answered, and stays open', async () => {
    const script = Script.open();
    const link = new SenderLink(script.connection.session(), { attachment: {}, conventions: STANDARD });

    script.expire();

    await expect(link.opened).rejects.toMatchObject({ code: 'TIMEOUT' });
    expect(script.connection.open).toBe(true);
  });
});

describe('a sending link', () => {
  it('waits for credit, and for the window in the middle of a message', () => {
    const script = Script.open({ maxFrameSize: 512 });
    const { link, send } = script.sender();
    for (const body of ['a'.repeat(1200), 'b', 'c']) send(body);
    expect([script.sent(), link.writable]).toEqual([[], false]);

    script.flow({ handle: 9, linkCredit: 2, incomingWindow: 2 });
    expect(script.sent()).toMatchObject([
      { deliveryId: 0, more: true },
      { deliveryId: 0, more: true },
    ]);

    script.flow({ nextIncomingId: 2 });
    expect(script.sent()).toMatchObject([
      { deliveryId: 0, more: false },
      { deliveryId: 1, more: false },
    ]);

    script.flow({ nextIncomingId: 4, handle: 9, deliveryCount: 1, linkCredit: 3 });
    expect([script.sent(), link.writable]).toMatchObject([[{ deliveryId: 2 }], true]);
  });

  it('gives its credit up when asked to drain', () => {
    const script = Script.open();
    const { link } = script.sender();

    script.flow({ handle: 9, linkCredit: 5, drain: true });

    expect([script.sent(), link.writable]).toMatchObject([[{ kind: 'flow', deliveryCount: 5, linkCredit: 0 }], false]);
  });

  it('counts only accepted as success, also where delivery ids wrap', () => {
    const script = Script.open();
    const { link, send, outcomes } = script.sender();
    script.flow({ handle: 9, linkCredit: 10 });
    link.session.nextDeliveryId = 2 ** 32 - 1;
    for (const body of 'abcdef') send(body);
    const settle = (first: number, kind: any, last = first) =>
      script.receive({ kind: 'disposition', role: true, first, last, settled: true, state: { kind } });

    settle(2, 'released');
    settle(2 ** 32 - 1, 'accepted', 0);
    settle(1, 'rejected');
    settle(3, 'modified');
    settle(0, 'accepted', 2 ** 31 - 1);

    expect(outcomes).toEqual([
      'd rejected NACKED',
      'a confirmed',
      'b confirmed',
      'c rejected NACKED',
      'e rejected NACKED',
      'f confirmed',
    ]);
  });

  it("refuses a message over the broker's limit, with nothing written", () => {
    const script = Script.open();
    const { send } = script.sender({ maxMessageSize: 100 });
    script.flow({ handle: 9, linkCredit: 10 });

    expect(() => send('x'.repeat(100))).toThrow('the broker allows 100');
    send('fits');

    expect(script.sent()).toMatchObject([{ deliveryId: 0 }]);
  });

  it('ends with its session, which leaves the connection open', async () => {
    const script = Script.open();
    const { link, send, outcomes } = script.sender();
    script.flow({ handle: 9, linkCredit: 1 });
    for (const body of 'ab') send(body);

    script.receive({ kind: 'end', error: { kind: 'error', condition: 'amqp:unauthorized-access' } });

    expect(outcomes).toEqual(['a unknown ACCESS_REFUSED', 'b unknown ACCESS_REFUSED']);
    expect([(await link.closed)?.code, script.connection.open]).toEqual(['ACCESS_REFUSED', true]);
  });
});

describe('a receiving link', () => {
  it('settles runs with one disposition each, and renews credit with one flow, where the count wraps too', () => {
    const script = Script.open();
    const { link, transfer } = script.receiver(6, { initialDeliveryCount: 2 ** 32 - 2 });
    script.sent();
    for (let id = 0; id < 6; id++) transfer(id);

    for (const id of [0, 1, 2, 4]) link.settle(id, 'accepted');
    link.settle(5, 'released');

    expect(script.sent()).toMatchObject([
      { first: 0, last: 2, state: { kind: 'accepted' } },
      { first: 4, last: 4, state: { kind: 'accepted' } },
      { first: 5, last: 5, state: { kind: 'released' } },
      { kind: 'flow', deliveryCount: 4, linkCredit: 5 },
    ]);
  });

  it('joins frames, forgets an aborted message, and ends at one that outgrows the limits', async () => {
    const script = Script.open({}, { limits: { maxInboundBodyBytes: 2, maxHeaderBytes: 4 } });
    const { link, messages, transfer } = script.receiver(2);

    transfer(0, 'lost', { more: true });
    transfer(undefined, '', { aborted: true });
    transfer(1, 'ab', { more: true });
    transfer(undefined, 'cd');
    expect(script.sent().at(-1)).toMatchObject({ deliveryCount: 2, linkCredit: 1 });
    for (const part of ['abcde', 'fghij']) transfer(2, part, { more: true });

    expect(messages).toEqual([['abcd', 1]]);
    expect([(await link.closed)?.code, script.sent()]).toMatchObject(['INVALID_MESSAGE', [{ kind: 'detach' }]]);
  });

  it('hands back what was under way when it stopped, and grants no more credit', () => {
    const script = Script.open();
    const { link, messages, transfer } = script.receiver(2);
    script.sent();

    link.stop();
    transfer(0);

    expect(messages).toEqual([]);
    expect(script.sent()).toMatchObject([{ linkCredit: 0 }, { first: 0, state: { kind: 'released' } }]);
  });

  it('takes no message beyond its credit', async () => {
    const script = Script.open();
    const { messages, transfer } = script.receiver(1);

    transfer(0);
    transfer(1);

    expect([messages.length, (await script.connection.closed)?.code]).toEqual([1, 'PROTOCOL_ERROR']);
  });
});
