import { randomBytes } from 'node:crypto';
import type { PublishProperties, ReturnedMessage } from 'nestjs-amqp-kit/client';
import { describeBroker, uniqueName } from '../support/broker.js';
import { until } from '../support/wait.js';
import { method } from './frames.js';
import {
  failure,
  numbered,
  open,
  readyCount,
  scene,
  startProxy,
  takeAll,
  texts,
  untilLength,
  untilReady,
  withCode,
} from './scene.js';

const outcomeOf = (publish: Promise<void>) =>
  publish.then(
    () => 'confirmed',
    (error) => error.code,
  );

describeBroker('publishing', () => {
  it('carries bodies of every size around a frame boundary, as bytes and as text', async () => {
    const { channel, queue } = await scene({ client: { frameMax: 8192 } });
    const sizes = [0, 1, 8183, 8184, 8185, 2 * 8184, 20_000, 1_000_000];
    const bodies = sizes.flatMap((size) => [
      randomBytes(size + 3).subarray(3),
      'é'.repeat(size >> 1) + 'x'.repeat(size & 1),
    ]);
    await Promise.all(bodies.map((body) => channel.publishConfirmed('', queue, body)));
    const taken = await takeAll(channel, queue);
    expect(taken.map(({ body }, index) => body.equals(Buffer.from(bodies[index])))).toEqual(bodies.map(() => true));
  });

  it('lets the caller reuse its buffer at once', async () => {
    const { channel, queue } = await scene({ channel: {} });
    const body = Buffer.alloc(2_000_000);
    for (const fill of [1, 2, 3, 4]) channel.publish('', queue, body.fill(fill));
    await untilReady(channel, queue, 4);
    const taken = await takeAll(channel, queue);
    expect(taken.map((one, index) => one.body.equals(body.fill(index + 1)))).toEqual([true, true, true, true]);
  });

  it('takes the message even when it answers false, and drains', async () => {
    const { channel, queue } = await scene({ channel: {} });
    const body = Buffer.alloc(100_000);
    let sent = 1;
    while (channel.publish('', queue, body)) sent++;
    await Promise.all([channel.drained(), channel.drained()]);
    expect(channel.publish('', queue, 'last')).toBe(true);
    await untilReady(channel, queue, sent + 1);
  });

  it('refuses to buffer without bound for a caller that ignores false', async () => {
    const { connection, channel } = await scene({ channel: {}, client: { maxBufferedBytes: 2 ** 20 } });
    const body = Buffer.alloc(100_000);
    const error = await failure(() => {
      for (let count = 0; count < 10_000; count++) channel.publish('', 'test.nowhere', body);
    });
    expect(error).toMatchObject(withCode('BUFFER_FULL', 'drained()'));
    expect(connection.stats().bufferedBytes).toBeLessThan(2 ** 20 + 2 * body.length);
  });

  it('bounds the unconfirmed messages', async () => {
    const { channel, queue } = await scene({ client: { maxUnconfirmed: 2 } });
    const outcomes = await Promise.all(numbered(3).map((body) => outcomeOf(channel.publishConfirmed('', queue, body))));
    expect(outcomes).toEqual(['confirmed', 'confirmed', 'BUFFER_FULL']);
    await channel.publishConfirmed('', queue, 'again');
  });

  it('sends and confirms what was published just before close', async () => {
    const { connection, channel, queue } = await scene();
    const plain = await connection.channel();
    const confirmed = channel.publishConfirmed('', queue, 'a', { persistent: true });
    plain.publish('', queue, 'b');
    await Promise.all([connection.close(), confirmed]);
    await untilReady(await (await open()).channel(), queue, 2);
    expect(await failure(() => plain.publish('', queue, 'c'))).toMatchObject({ code: 'CLOSED' });
    expect(await failure(plain.drained())).toMatchObject({ code: 'CLOSED' });
  });

  it('ties each return and nack to its own publish in a mixed burst', async () => {
    const returned: ReturnedMessage[] = [];
    const { connection, channel, queue } = await scene({
      channel: { confirm: true, onReturn: (one) => returned.push(one) },
    });
    const full = { arguments: { 'x-max-length': 0, 'x-overflow': 'reject-publish' } };
    const keys = { confirmed: queue, UNROUTABLE: 'test.nowhere', NACKED: (await channel.queueDeclare('', full)).queue };
    const expected = numbered(600).map((_, index) => Object.keys(keys)[(index * index + (index >> 2)) % 3]);

    const outcomes = expected.map((outcome, index) => {
      if (index % 100 === 0) channel.publish('', keys.UNROUTABLE, 'same', { mandatory: true });
      return outcomeOf(channel.publishConfirmed('', keys[outcome], 'same', { persistent: index % 2 === 0 }));
    });

    expect(await Promise.all(outcomes)).toEqual(expected);
    expect(returned).toHaveLength(6);
    const count = (outcome: string) => expected.filter((one) => one === outcome).length;
    expect(connection.stats()).toMatchObject({
      published: 606,
      confirmed: count('confirmed'),
      nacked: count('NACKED'),
      returned: count('UNROUTABLE') + 6,
    });
  });

  it('tells apart messages that differ only in the headers that route them', async () => {
    const { channel, queue } = await scene({ queue: { arguments: { 'x-queue-type': 'quorum' } } });
    await channel.queueBind(queue, 'amq.headers', '', { arguments: { to: queue } });
    const send = (to: string) =>
      outcomeOf(channel.publishConfirmed('amq.headers', '', 'same', { headers: { to, a: 1, BCC: ['x'] } }));
    expect(await Promise.all([queue, 'nobody', queue, 'nobody'].map(send))).toEqual([
      'confirmed',
      'UNROUTABLE',
      'confirmed',
      'UNROUTABLE',
    ]);
  });

  it('reports no route only for a mandatory message', async () => {
    const returned: ReturnedMessage[] = [];
    const { connection, channel } = await scene({ channel: { onReturn: (one) => returned.push(one) } });
    channel.publish('', 'test.nowhere', 'quiet');
    channel.publish('', 'test.nowhere', 'loud', { mandatory: true, messageId: 'id' });
    await untilLength(returned, 1);
    expect(returned).toEqual([
      {
        replyCode: 312,
        replyText: 'NO_ROUTE',
        exchange: '',
        routingKey: 'test.nowhere',
        body: Buffer.from('loud'),
        properties: { messageId: 'id' },
      },
    ]);
    await (await connection.channel({ confirm: true })).publishConfirmed('', 'test.nowhere', '', { mandatory: false });
  });

  it('needs a confirm channel to confirm', async () => {
    const { channel, queue } = await scene({ channel: {} });
    expect(await failure(channel.publishConfirmed('', queue, ''))).toMatchObject(
      withCode('UNSUPPORTED', 'confirm: true'),
    );
  });

  it('refuses what would close the channel or the connection, naming the field and failing nothing else', async () => {
    const { channel, queue } = await scene({ client: { frameMax: 8192, limits: { maxOutboundBodyBytes: 100 } } });
    const faults: [string, PublishProperties & { key?: string; exchange?: string; body?: any }][] = [
      ['routingKey is 256 bytes long', { key: 'é'.repeat(128) }],
      ['exchange must be a string', { exchange: null as any }],
      ['body is 102 bytes', { body: 'é'.repeat(51) }],
      ['body must be a string or bytes', { body: { id: 1 } }],
      ['headers and properties take', { headers: { big: 'x'.repeat(8192) } }],
      ['headers.a[0] must be a finite number', { headers: { a: [NaN] } }],
      ['headers must be a plain object', { headers: new Map() as any }],
      ['headers.CC must be an array', { headers: { CC: 'key' } }],
      ['headers.BCC must be an array', { headers: { BCC: null } }],
      ['expiration must be whole', { expiration: '1.5' }],
      ['expiration must be whole', { expiration: '315360000001' }],
      ['expiration must be a string', { expiration: 5 as any }],
      ['priority must be a whole number from 0 to 255', { priority: 256 }],
      ['messageId is 256 bytes long', { messageId: 'x'.repeat(256) }],
      ['timestamp must be a valid date', { timestamp: new Date(NaN) }],
      ['replyTo is amq.rabbitmq.reply-to', { replyTo: 'amq.rabbitmq.reply-to' }],
    ];
    await Promise.all(
      faults.flatMap(([problem, { exchange = '', key = queue, body = '', ...properties }]) => [
        expect(channel.publishConfirmed(exchange, key, body, properties)).rejects.toMatchObject(
          withCode('INVALID_MESSAGE', problem),
        ),
        channel.publishConfirmed('', queue, 'good'),
      ]),
    );
    expect(texts(await takeAll(channel, queue))).toEqual(faults.map(() => 'good'));
  });

  it('refuses nothing at the edge of what the broker takes', async () => {
    const { channel, queue } = await scene({ client: { frameMax: 8192 } });
    const fillingAFrame = { headers: { k: 'x'.repeat(8192 - 33) } };
    const edges = [
      fillingAFrame,
      { expiration: '315360000000' },
      { priority: 255 },
      { deliveryMode: 0 },
      { deliveryMode: 3 },
      { headers: { CC: [1, 'x'] } },
    ];
    for (const properties of edges) await channel.publishConfirmed('', queue, '', properties);
    fillingAFrame.headers.k += 'x';
    expect(await failure(channel.publishConfirmed('', queue, '', fillingAFrame))).toMatchObject({
      code: 'INVALID_MESSAGE',
    });
    expect(await readyCount(channel, queue)).toBe(edges.length);
  });

  it("leaves the outcome unknown, with the broker's reason, when the channel dies", async () => {
    const { channel } = await scene();
    const error = await failure(channel.publishConfirmed(uniqueName('missing'), '', ''));
    expect(error).toMatchObject({ code: 'OUTCOME_UNKNOWN', replyCode: 404, cause: { code: 'NOT_FOUND' } });
    expect(await failure(channel.publishConfirmed('', '', ''))).toMatchObject({ code: 'CLOSED' });
  });

  it('settles every publish and every wait when the socket is cut', async () => {
    const proxy = await startProxy();
    const { channel, queue } = await scene({ url: proxy.url });
    const outcomes: Promise<string>[] = [];
    do outcomes.push(outcomeOf(channel.publishConfirmed('', queue, 'x')));
    while (channel.publish('', queue, Buffer.alloc(1_000_000)));
    const draining = failure(channel.drained());
    proxy.cut();
    expect(new Set(await Promise.all(outcomes))).toEqual(new Set(['OUTCOME_UNKNOWN']));
    expect(await draining).toMatchObject({ code: 'CLOSED', cause: { code: 'CONNECTION_LOST' } });
  });

  it('gives a confirm, a call, drained and close a deadline each', async () => {
    const proxy = await startProxy();
    const { connection, channel, queue } = await scene({ url: proxy.url, client: { timeoutMs: 1000 } });
    const other = await connection.channel();
    proxy.silence();
    proxy.connections[0].sendToClient(method(0, 'connection.blocked', { reason: 'low on disk' }));
    await until(() => connection.blockedBy, 'the alarm');

    const errors = await Promise.all(
      [channel.publishConfirmed('', queue, ''), channel.drained(), other.qos(1)].map(failure),
    );
    expect(errors).toMatchObject(
      ['OUTCOME_UNKNOWN', 'TIMEOUT', 'TIMEOUT'].map((code) => withCode(code, 'low on disk')),
    );
    await connection.close();
    expect(await connection.closed).toMatchObject({ code: 'TIMEOUT' });
  });
});
