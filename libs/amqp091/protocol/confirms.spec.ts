import fc from 'fast-check';
import { seeded } from '../../../test/client/arbitraries.js';
import { method, written, frame } from '../../../test/client/frames.js';
import { Script } from '../../../test/client/scripted.js';
import { AmqpError } from '../../core/errors.js';
import type { OutboundProperties } from '../../core/message.js';
import { writeContentHeader } from '../codec/properties.js';
import { Confirms } from './confirms.js';

type Message = OutboundProperties & { key?: string; body?: string | Buffer };

async function setUp(settings = {}) {
  const script = Script.open(settings);
  const channel = await script.channel({ confirm: true });
  const outcomes: string[][] = [];
  const publish = ({ key = 'key', body = 'body', ...properties }: Message = {}, mandatory = true) => {
    const own: string[] = [];
    channel.publish('orders', key, body, properties, mandatory, { onOutcome: (outcome) => own.push(outcome) });
    outcomes.push(own);
  };
  const giveBack = ({ key = 'key', body = 'body', ...properties }: Message = {}) =>
    script.receive(
      method(1, 'basic.return', { replyCode: 312, replyText: 'NO_ROUTE', exchange: 'orders', routingKey: key }),
      written((writer) => writeContentHeader(writer, 1, Buffer.byteLength(body), properties, 64)),
      frame(3, 1, Buffer.from(body)),
    );
  const ackAll = () => {
    script.receive(method(1, 'basic.ack', { deliveryTag: 0, multiple: true }));
    return outcomes.map(String);
  };
  return { script, channel, outcomes, publish, giveBack, ackAll };
}

describe('confirms', () => {
  it('settle each publish once, by the first ack or nack that covers it, else as unknown', async () => {
    const confirm = fc.record({
      deliveryTag: fc.integer({ min: 1, max: 20 }),
      multiple: fc.boolean(),
      ok: fc.boolean(),
    });
    await fc.assert(
      fc.asyncProperty(fc.array(confirm, { maxLength: 30 }), async (confirms) => {
        const { script, outcomes, publish } = await setUp();
        for (let count = 0; count < 20; count++) publish();
        for (const { ok, ...args } of confirms) script.receive(method(1, ok ? 'basic.ack' : 'basic.nack', args));
        script.session.onLost(new AmqpError('CONNECTION_LOST', 'Cut'));

        const expected = outcomes.map((_, index) => {
          const first = confirms.find(({ deliveryTag: tag, multiple }) => (multiple ? tag > index : tag === index + 1));
          return [first === undefined ? 'unknown' : first.ok ? 'confirmed' : 'rejected'];
        });
        expect(outcomes).toEqual(expected);
      }),
      seeded(150),
    );
  });

  it('end the connection on an ack for what was never sent', async () => {
    const { script, outcomes, publish } = await setUp();
    publish();
    script.receive(method(1, 'basic.ack', { deliveryTag: 2 ** 50, multiple: true }));
    expect(await script.session.closed).toMatchObject({ code: 'PROTOCOL_ERROR' });
    expect(outcomes).toEqual([['unknown']]);
  });

  it('give one outcome each when a sink ends the channel in the middle of a multiple ack', async () => {
    const { channel, publish, ackAll } = await setUp();
    channel.publish('', 'key', '', {}, false, { onOutcome: () => channel.fail(new AmqpError('CLOSED', 'Stop')) });
    publish();
    publish();
    expect(ackAll()).toEqual(['unknown', 'unknown']);
  });
});

describe('a return', () => {
  it.each<[string, Message, Message]>([
    ['key', { key: 'a' }, { key: 'b' }],
    ['body', { body: 'a' }, { body: Buffer.from('b') }],
    ['message id', { messageId: 'a' }, { messageId: 'b' }],
    ['lack of a message id', { messageId: 'a' }, {}],
    ['binary correlation id', { correlationId: Buffer.of(0xfe) }, { correlationId: Buffer.of(0xff) }],
    ['headers', { headers: { to: 'a' } }, { headers: { to: 'b' } }],
    ['key with a lone surrogate', { key: 'a' }, { key: '\ud800' }],
  ])('finds its publish by its %s', async (_part, routed, returned) => {
    const { publish, giveBack, ackAll } = await setUp();
    [routed, returned, routed].forEach((message) => publish(message));
    giveBack(returned);
    expect(ackAll()).toEqual(['confirmed', 'unroutable', 'confirmed']);
  });

  it('goes to the oldest mandatory one among equal publishes', async () => {
    const { publish, giveBack, ackAll } = await setUp();
    [false, true, true, true].forEach((mandatory) => publish({}, mandatory));
    giveBack();
    giveBack();
    expect(ackAll()).toEqual(['confirmed', 'unroutable', 'unroutable', 'confirmed']);
  });

  it('still counts when the caller has overwritten the body since', async () => {
    const { publish, giveBack, ackAll } = await setUp();
    const body = Buffer.from('body');
    publish({ body });
    body.fill(0);
    giveBack();
    expect(ackAll()).toEqual(['unroutable']);
  });

  it('still counts when it is too large to keep', async () => {
    const { publish, giveBack, ackAll } = await setUp({ limits: { maxInboundBodyBytes: 1, maxHeaderBytes: 64 } });
    const message = { messageId: 'x'.repeat(100) };
    publish(message);
    giveBack(message);
    expect(ackAll()).toEqual(['unroutable']);
  });

  it.each([
    ['as it was sent', {}],
    ["with the headers of RabbitMQ's interceptors", { timestamp_in_ms: 1, 'x-routed-by': 'node' }],
  ])('looks at each pending publish a bounded number of times when it comes %s', (_how, headers) => {
    const confirms = new Confirms(Script.open().session.counters);
    let looks = 0;
    for (let index = 0; index < 1000; index++) {
      const routingKey = index % 2 === 0 ? 'bound' : 'unbound';
      const sent = { exchange: '', routingKey, messageId: `${index}`, correlationId: undefined, body: '', headers: {} };
      confirms.add(
        { onOutcome() {} },
        new Proxy(sent, { get: (_, key) => (key === 'routingKey' && looks++, sent[key]) }),
      );
    }
    for (let index = 1; index < 1000; index += 2) {
      const exactProperties = () => ({ messageId: `${index}`, headers });
      const message: any = { exchange: '', routingKey: 'unbound', body: Buffer.alloc(0), exactProperties };
      confirms.onReturn({ replyCode: 312, replyText: 'NO_ROUTE' }, message, 64);
    }
    expect([confirms.size, looks]).toEqual([500, 1000]);
  });
});
