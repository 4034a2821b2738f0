import { typed } from '../../libs/core/field-value.js';
import type { InboundMessage, OutboundMessage } from '../../libs/core/message.js';
import { uniqueName } from '../support/broker.js';
import { until } from '../support/wait.js';
import { amqpError, bindingSpec, bodiesOf, exchangeSpec, numbered, QUORUM, thrownBy, type Scene } from './scene.js';

const BODY_LIMIT = 1024;

export function senderRules(scene: Scene): void {
  const { it } = scene;

  it('opens writable, and without a reply address unless asked', async () => {
    const { writable, replyTo } = await scene.sender(await scene.connect());

    expect({ writable, replyTo }).toEqual({ writable: true, replyTo: undefined });
  });

  it('fails to open on a missing exchange with NOT_FOUND, and harms nothing', async () => {
    const connection = await scene.connect();

    await expect(scene.sender(connection, { exchange: uniqueName('missing') })).rejects.toEqual(amqpError('NOT_FOUND'));

    await scene.roundTrip(connection);
  });

  it('has its messages confirmed, and stored once each in the order sent', async () => {
    const { exchange, queue } = await scene.route();
    const sender = await scene.sender(await scene.connect(), { exchange });

    await scene.confirmed(...numbered(500).map((body) => scene.send(sender, 'key', { body })));

    expect(bodiesOf(await scene.contents(queue))).toEqual(numbered(500));
  });

  it('reports a message that reaches no queue as unroutable only if it is mandatory', async () => {
    const sender = await scene.sender(await scene.connect());
    const nowhere = uniqueName('missing');

    const [optional, mandatory] = [false, true].map((mandatory) => scene.send(sender, nowhere, { mandatory }));

    await scene.confirmed(optional);
    expect(await mandatory.outcome()).toMatchObject({ outcome: 'unroutable', cause: amqpError('UNROUTABLE') });
  });

  it('gives each message of a mixed burst its own outcome', async () => {
    const { exchange } = await scene.route('fast');
    await scene.topology.bind(bindingSpec(exchange, await scene.queue(QUORUM), { routingKey: 'slow' }));
    const sender = await scene.sender(await scene.connect(), { exchange });
    const keys = numbered(600).map((_, index) => ['slow', 'nowhere', 'fast', 'nowhere', 'nowhere'][index % 5]);

    const sends = keys.map((key) => scene.send(sender, key, { properties: { deliveryMode: 2 } }));

    const reports = await Promise.all(sends.map((send) => send.outcome()));
    expect(reports.map(({ outcome }) => outcome)).toEqual(
      keys.map((key) => (key === 'nowhere' ? 'unroutable' : 'confirmed')),
    );
  });

  it('reports what a full queue refuses as rejected, and goes on', async () => {
    const full = await scene.filledQueue(['only'], { 'x-max-length': 1, 'x-overflow': 'reject-publish' });
    const sender = await scene.sender(await scene.connect());

    expect(await scene.send(sender, full).outcome()).toMatchObject({ outcome: 'rejected', cause: amqpError('NACKED') });

    await scene.confirmed(scene.send(sender, await scene.queue()));
  });

  it('can send from within an outcome', async () => {
    const queue = await scene.queue();
    const sender = await scene.sender(await scene.connect());
    const onOutcome = () => void scene.send(sender, queue, { body: 'second' });

    sender.send(queue, { body: 'first', properties: {}, mandatory: true }, { onOutcome });

    await scene.confirmed(await until(() => scene.reported[0], 'the second outcome'));
    expect(bodiesOf(await scene.contents(queue))).toEqual(['first', 'second']);
  });

  const invalid: Record<string, Partial<OutboundMessage> & { routingKey?: string }> = {
    'a body over the limit': { body: Buffer.alloc(BODY_LIMIT + 1) },
    'a text whose bytes are over the limit': { body: 'é'.repeat(BODY_LIMIT / 2 + 1) },
    'a header value that does not fit its type': { properties: { headers: { small: typed('int8', 128) } } },
    ...scene.harness.fatalMessages,
  };

  it.each(Object.keys(invalid))('throws INVALID_MESSAGE, with nothing written, on %s', async (description) => {
    const { routingKey = 'key', ...message } = invalid[description];
    const { exchange, queue } = await scene.route();
    const connection = await scene.connect(scene.network.options({ limits: { maxOutboundBodyBytes: BODY_LIMIT } }));
    const sender = await scene.sender(connection, { exchange });
    const atTheLimit = 'x'.repeat(BODY_LIMIT);

    const before = scene.send(sender, 'key', { body: 'before' });
    const error = thrownBy(() => scene.send(sender, routingKey, message));
    const after = scene.send(sender, 'key', { body: atTheLimit });

    expect(error).toEqual(amqpError('INVALID_MESSAGE'));
    await scene.confirmed(before, after);
    expect(bodiesOf(await scene.contents(queue))).toEqual(['before', atTheLimit]);
  });

  it.each(['sender', 'connection'] as const)('sends what is buffered when the %s closes', async (which) => {
    const queue = await scene.queue();
    const connection = await scene.connect();
    const sender = await scene.sender(connection);

    for (const body of numbered(50)) scene.send(sender, queue, { body });
    await { sender, connection }[which].close();

    expect(scene.reported).toHaveLength(50);
    await scene.ready(queue, 50);
  });

  it('closes alone, without an error, and then throws CLOSED', async () => {
    const connection = await scene.connect();
    const sender = await scene.sender(connection);

    await Promise.all([sender.close(), sender.close()]);

    expect(await sender.closed).toBeUndefined();
    expect(sender.writable).toBe(false);
    expect(thrownBy(() => scene.send(sender, 'key'))).toEqual(amqpError('CLOSED'));
    await scene.roundTrip(connection);
  });

  it.each([
    ['cut', 'CONNECTION_LOST'],
    ['destroyed', undefined],
  ] as const)('reports unknown for all that is pending, in order, before it ends when %s', async (how, code) => {
    const queue = await scene.queue();
    const connection = await scene.connect();
    const sender = await scene.sender(connection);
    const reportedAtTheEnd = sender.closed.then(() => scene.reported.map((send) => sends.indexOf(send)));
    scene.network.silence();
    const sends = numbered(20).map((body, index) => scene.send(sender, queue, { body, mandatory: index % 2 === 0 }));

    if (how === 'cut') scene.network.cut();
    else connection.destroy();

    expect(await reportedAtTheEnd).toEqual(numbered(20).map(Number));
    for (const { reports } of sends) expect(reports).toMatchObject([{ outcome: 'unknown', cause: amqpError(code) }]);
  });

  it('holds nothing for later once it has died', async () => {
    const queue = await scene.queue();
    const sender = await scene.sender(await scene.connect());
    scene.network.cut();
    await sender.closed;

    expect(sender.writable).toBe(false);
    expect(thrownBy(() => scene.send(sender, queue))).toEqual(amqpError('CLOSED'));
    expect(await scene.contents(queue)).toHaveLength(0);
  });

  it('confirms only what the broker has, when it is cut in the middle of a burst', async () => {
    const queue = await scene.queue();
    const sender = await scene.sender(await scene.connect());
    const cutOnOutcome = { onOutcome: () => scene.network.cut() };

    const sends = numbered(900).map((body, index) => {
      if (index === 300) sender.send(queue, { body: 'cut', properties: {}, mandatory: true }, cutOnOutcome);
      return scene.send(sender, queue, { body });
    });
    await sender.closed;

    const confirmed = numbered(900).filter((_, index) => sends[index].reports[0].outcome === 'confirmed');
    expect(confirmed).not.toHaveLength(0);
    expect(bodiesOf(await scene.contents(queue))).toEqual(expect.arrayContaining(confirmed));
  });

  it('fails alone, with NOT_FOUND, when its exchange is deleted', async () => {
    const exchange = exchangeSpec({ autoDelete: true });
    const [lastBound, elsewhere] = [await scene.queue(), await scene.queue()];
    await scene.topology.declareExchange(exchange);
    await scene.topology.bind(bindingSpec(exchange.name, lastBound));
    const connection = await scene.connect();
    const [doomed, other] = [
      await scene.sender(connection, { exchange: exchange.name }),
      await scene.sender(connection),
    ];
    await scene.topology.deleteQueue(lastBound);
    await until(async () => !(await scene.topology.findExchange(exchange.name)), 'the exchange to delete itself');

    const sends = [scene.send(other, elsewhere), scene.send(doomed, 'key'), scene.send(other, elsewhere)];

    expect(await sends[1].outcome()).toMatchObject({
      outcome: expect.stringMatching(/^(unknown|rejected)$/),
      cause: amqpError('NOT_FOUND'),
    });
    await scene.confirmed(sends[0], sends[2]);
    expect(connection.open).toBe(true);
  });

  scene.describeWith('backpressure')('under pressure', () => {
    it('stops being writable, and calls onWritable when it is again', async () => {
      const writableWhenCalled: boolean[] = [];
      const onWritable = () => void writableWhenCalled.push(sender.writable);
      const sender = await scene.sender(await scene.connect(), { onWritable });
      const [nowhere, body] = [uniqueName('missing'), Buffer.alloc(64 * 1024)];

      for (let sent = 0; sent < 2000 && sender.writable; sent++)
        scene.send(sender, nowhere, { body, mandatory: false });

      expect(sender.writable).toBe(false);
      await until(() => writableWhenCalled.length > 0, 'onWritable');
      expect(writableWhenCalled).not.toContain(false);
    });
  });

  scene.describeWith('replyTo')('with onReply', () => {
    it('gets the replies to its own requests, and no others', async () => {
      const queue = await scene.queue();
      const [client, server] = [await scene.connect(), await scene.connect()];
      const responder = await scene.sender(server);
      await scene.receiver(server, queue, {
        onDelivery: ({ body, properties: { replyTo, correlationId } }) =>
          scene.send(responder, replyTo!, { body, properties: { correlationId }, mandatory: false }),
      });
      const replies: Record<string, InboundMessage[]> = { first: [], second: [] };

      for (const [name, own] of Object.entries(replies)) {
        const sender = await scene.sender(client, { onReply: (reply) => own.push(reply) });
        for (const correlationId of numbered(3)) {
          scene.send(sender, queue, { body: name, properties: { replyTo: sender.replyTo, correlationId } });
        }
      }

      await until(() => replies.first.length + replies.second.length === 6, 'six replies');
      for (const [name, own] of Object.entries(replies)) {
        expect(bodiesOf(own)).toEqual([name, name, name]);
        expect(own.map(({ properties }) => properties.correlationId)).toEqual(numbered(3));
      }
    });
  });
}
