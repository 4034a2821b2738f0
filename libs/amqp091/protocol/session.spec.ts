import fc from 'fast-check';
import { mutationsOf, seeded } from '../../../test/client/arbitraries.js';
import { content, field, frame, header, hex, method, sized } from '../../../test/client/frames.js';
import { deliver, Script } from '../../../test/client/scripted.js';
import { AmqpError } from '../../core/errors.js';
import { NO_SINK } from './confirms.js';

const NOT_FOUND = { replyCode: 404, replyText: 'NOT_FOUND' };
const withHeaders = (...fields: Buffer[]) => Buffer.concat([hex('2000'), sized(Buffer.concat(fields))]);

describe('a channel', () => {
  it('has one synchronous method in flight, and keeps a no-wait one in its place', async () => {
    const script = Script.open();
    const channel = await script.channel();
    const calls = [channel.call('tx.select'), channel.call('queue.bind', { noWait: true }), channel.call('basic.qos')];
    expect(script.sentNames()).toEqual(['tx.select']);

    script.receive(method(1, 'tx.select-ok'));
    expect(script.sentNames()).toEqual(['queue.bind', 'basic.qos']);

    script.receive(method(1, 'basic.qos-ok'));
    await Promise.all(calls);
    expect(script.deadlines.size).toBe(0);
  });

  it('takes a delivery that comes in the same read as its consume-ok', async () => {
    const script = Script.open();
    const onDelivery = jest.fn();
    void (await script.channel()).consume({ queue: 'jobs', noAck: false, onDelivery, onEnd() {} }, {});
    script.receive(method(1, 'basic.consume-ok', { consumerTag: 'jobs' }), deliver(1));
    expect(onDelivery).toHaveBeenCalledTimes(1);
  });

  it('hands back a delivery for a consumer that is gone', async () => {
    const script = Script.open();
    await script.consume(await script.channel());
    script.receive(method(1, 'basic.cancel', { consumerTag: 'jobs' }), deliver(1));
    expect(script.sent()).toMatchObject([{ name: 'basic.cancel-ok' }, { name: 'basic.nack', requeue: true }]);
  });

  it("obeys the broker's channel.flow", async () => {
    const script = Script.open();
    const channel = await script.channel();
    channel.onWritable = jest.fn();
    script.receive(method(1, 'channel.flow', { active: false }));
    expect(channel.writable).toBe(false);
    script.receive(method(1, 'channel.flow', { active: true }));
    expect(channel.onWritable).toHaveBeenCalledTimes(1);
    expect(script.sent()).toMatchObject([false, true].map((active) => ({ name: 'channel.flow-ok', active })));
  });

  it('frees its number only after the close-ok when two closes cross', async () => {
    const script = Script.open({ channelMax: 1 });
    const channel = await script.channel();
    const closing = channel.close();
    script.receive(method(1, 'channel.close', NOT_FOUND));
    await closing;
    expect(script.sentNames()).toEqual(['channel.close', 'channel.close-ok']);
    await expect(script.session.openChannel()).rejects.toMatchObject({ code: 'RESOURCE_LOCKED' });

    script.receive(method(1, 'channel.close-ok'));
    expect((await script.channel()).number).toBe(1);
  });

  it('writes no waiting ack after the broker has closed it', async () => {
    const script = Script.open();
    const deliveries = await script.consume(await script.channel());
    script.receive(deliver(1));
    deliveries[0].ack();
    script.receive(method(1, 'channel.close', NOT_FOUND));
    expect(script.sentNames()).toEqual(['channel.close-ok']);
  });

  it('cuts bodies to the frame size, and takes frame_max 0 as no limit', async () => {
    const small = Script.open({ frameMax: 4096 });
    (await small.channel()).publish('', 'key', 'é'.repeat(4089), {}, false, NO_SINK);
    expect(
      small
        .sent()
        .slice(2)
        .map(({ bytes }) => bytes.length),
    ).toEqual([4088, 4088, 2]);

    const unlimited = Script.open({}, { frameMax: 0 });
    (await unlimited.channel()).publish('', 'key', '', { headers: { big: 'x'.repeat(500_000) } }, false, NO_SINK);
    expect(unlimited.sentNames()).toEqual(['basic.publish', 'header']);
  });
});

describe('a blocked connection', () => {
  const blocked = method(0, 'connection.blocked', { reason: 'low on memory' });

  it('is reported, and its channels are not writable until it is over', async () => {
    const onBlocked = jest.fn();
    const script = Script.open({ onBlocked });
    const channel = await script.channel();
    channel.onWritable = jest.fn();
    script.receive(blocked);
    expect(channel.writable).toBe(false);
    script.receive(method(0, 'connection.unblocked'));
    expect(onBlocked.mock.calls).toEqual([['low on memory'], [undefined]]);
    expect(channel.onWritable).toHaveBeenCalledTimes(1);
  });

  it('outlives a new secret that times out, and takes the late answer for no other', async () => {
    const script = Script.open();
    script.receive(blocked);
    const first = script.session.updateSecret('one', 'refresh');
    script.expireDeadlines();
    await expect(first).rejects.toMatchObject({ code: 'TIMEOUT' });

    const second = script.session.updateSecret('two', 'refresh');
    script.receive(method(0, 'connection.update-secret-ok'));
    expect(script.deadlines.size).toBe(1);
    script.receive(method(0, 'connection.update-secret-ok'));
    await second;
    expect(script.session.open).toBe(true);
  });

  it('lets opening and closing a channel time out, and gets both numbers back afterwards', async () => {
    const script = Script.open();
    const first = await script.channel();
    script.receive(blocked);
    const closing = first.close();
    const opening = script.session.openChannel();

    script.expireDeadlines();

    await closing;
    await expect(opening).rejects.toMatchObject({ code: 'TIMEOUT', message: expect.stringContaining('low on memory') });
    expect(script.sentNames()).toEqual(['channel.close', 'channel.open', 'channel.close']);
    expect(script.session.channelCount).toBe(2);
    script.receive(method(1, 'channel.close-ok'), method(2, 'channel.open-ok'), method(2, 'channel.close-ok'));
    expect([script.session.channelCount, script.session.open]).toEqual([0, true]);
  });
});

describe('a connection', () => {
  it('lets each channel have its turn at a socket that is always full', async () => {
    const script = Script.open();
    const turns: number[] = [];
    for (const channel of [await script.channel(), await script.channel()]) {
      channel.onWritable = () => (script.congested = turns.push(channel.number) > 0);
    }
    for (let drain = 0; drain < 4; drain++) {
      script.congested = false;
      script.session.onDrain();
    }
    expect(turns).toEqual([1, 2, 1, 2]);
  });

  it('has ended all its channels before any of them reports', async () => {
    const script = Script.open();
    const [first, second] = [await script.channel({ confirm: true }), await script.channel()];
    const seen: boolean[] = [];
    first.publish('', 'key', '', {}, false, { onOutcome: () => seen.push(script.session.open, second.open) });
    script.receive(method(0, 'connection.close', { replyCode: 320, replyText: 'shutdown' }));
    expect(seen).toEqual([false, false]);
    expect(await second.closed).toMatchObject({ code: 'CONNECTION_LOST', replyCode: 320 });
  });

  it('ends, and does not throw, when onBlocked throws', async () => {
    const cause = new Error('Oops');
    const script = Script.open({
      onBlocked: jest.fn(() => {
        throw cause;
      }),
    });
    script.receive(method(0, 'connection.blocked'));
    expect(await script.session.closed).toMatchObject({ code: 'CLOSED', cause });
  });
});

describe('input', () => {
  const envelope = method(1, 'basic.deliver', { consumerTag: 'jobs', deliveryTag: 1 });

  it('gives the same deliveries at every split, with channels interleaved and a header larger than frame_max', async () => {
    const body = Buffer.from('0123456789'.repeat(10));
    const big = 'h'.repeat(4200);
    const stream = Buffer.concat([
      envelope,
      header(1, body.length, withHeaders(field('big', 'S', sized(Buffer.from(big))))),
      frame(3, 1, body.subarray(0, 60)),
      method(2, 'basic.deliver', { consumerTag: 'jobs', deliveryTag: 1 }),
      content(2, 'other'),
      frame(3, 1, body.subarray(60)),
    ]);
    const script = Script.open({ frameMax: 4096 });
    const [first, second] = [
      await script.consume(await script.channel()),
      await script.consume(await script.channel()),
    ];

    for (let cut = 0; cut < stream.length; cut++) {
      script.receive(stream.subarray(0, cut));
      script.receive(stream.subarray(cut));
    }

    expect(first.filter((one) => one.body.equals(body) && one.properties.headers?.big === big)).toHaveLength(
      stream.length,
    );
    expect(second.filter((one) => one.body.toString() === 'other')).toHaveLength(stream.length);
  });

  it('with unreadable headers spoils that delivery alone', async () => {
    const script = Script.open();
    const deliveries = await script.consume(await script.channel());
    script.receive(deliver(1, 'bad', withHeaders(field('k', '?', hex('')))), deliver(2, 'good'));
    expect(deliveries.map((one) => [one.body.toString(), one.defect?.code, one.ack()])).toEqual([
      ['bad', 'INVALID_MESSAGE', true],
      ['good', undefined, true],
    ]);
  });

  it.each([
    ['a body without a header', [envelope, frame(3, 1, hex('00'))]],
    ['a header without a method', [header(1, 0)]],
    ['a method inside a content', [envelope, header(1, 1), envelope]],
    ['a body longer than announced', [envelope, header(1, 1), frame(3, 1, hex('0000'))]],
    ['content on channel 0', [header(0, 0)]],
    ['an answer to nothing', [method(1, 'queue.declare-ok')]],
    ['a get-ok that nobody asked for', [method(1, 'basic.get-ok')]],
    ['a method cut short', [frame(1, 1, hex('003c003c 05'))]],
  ])('with %s ends the connection, and tells the broker', async (_fault, frames) => {
    const script = Script.open();
    const channel = await script.channel();
    await script.consume(channel);
    script.receive(...frames);
    expect(await channel.closed).toMatchObject({
      code: 'PROTOCOL_ERROR',
      message: expect.stringContaining('broker.test'),
    });
    expect(script.sent()).toMatchObject([{ name: 'connection.close', replyCode: 501 }]);
    expect(script.down).toBe(true);
  });

  it('that is mutated never throws, stays within the limits, and ends in nothing but a typed error', async () => {
    const limits = { maxInboundBodyBytes: 64, maxHeaderBytes: 64 };
    const stream = Buffer.concat([
      deliver(1, 'first', withHeaders(field('k', 'A', sized(hex('7401 5300000001 61'))))),
      method(1, 'basic.return', { replyCode: 312, routingKey: 'key' }),
      content(1, 'back'),
      method(1, 'basic.ack', { deliveryTag: 1, multiple: true }),
      method(0, 'connection.blocked', { reason: 'disk' }),
      method(1, 'basic.get-ok', { deliveryTag: 2 }),
      content(1, 'got'),
      method(1, 'channel.close', NOT_FOUND),
    ]);
    const endings = new Set<string>();
    await fc.assert(
      fc.asyncProperty(mutationsOf(stream), fc.nat(stream.length), async (mutated, cut) => {
        const script = Script.open({ limits });
        const channel = await script.channel({ confirm: true });
        const deliveries = await script.consume(channel);
        let outcomes = 0;
        channel.publish('', 'key', 'back', {}, true, { onOutcome: () => outcomes++ });
        const getting = channel.get('jobs', false).catch((error) => expect(error).toBeInstanceOf(AmqpError));

        script.receive(mutated.subarray(0, cut));
        script.receive(mutated.subarray(cut));
        script.session.onLost(new AmqpError('CONNECTION_LOST', 'Cut'));

        await getting;
        for (const error of await Promise.all([script.session.closed, channel.closed])) {
          // A TypeError or RangeError at the bottom would be a fault of ours that the last resort had caught.
          for (let cause: any = error; cause !== undefined; cause = cause.cause)
            expect(cause).toBeInstanceOf(AmqpError);
          endings.add(error!.code);
        }
        for (const { body, properties } of deliveries) expect(properties && body.length).toBeLessThanOrEqual(64);
        expect([outcomes, script.deadlines.size]).toEqual([1, 0]);
      }),
      seeded(1000),
    );
    expect([...endings]).toEqual(expect.arrayContaining(['PROTOCOL_ERROR', 'NOT_FOUND', 'CONNECTION_LOST']));
  });
});
