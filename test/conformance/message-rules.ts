import { randomBytes } from 'node:crypto';
import type { ConnectionSettings } from '../../libs/core/connect-options.js';
import { typed } from '../../libs/core/field-value.js';
import { UNREADABLE_HEADERS, type MessageProperties, type OutboundMessage } from '../../libs/core/message.js';
import { amqpError, type Scene } from './scene.js';

export function messageRules(scene: Scene): void {
  const { it } = scene;

  /** Sends the messages straight to a new queue and receives them, over a connection with these settings. */
  async function carry(messages: Partial<OutboundMessage>[], settings?: ConnectionSettings) {
    const queue = await scene.queue();
    const { received } = await scene.receiver(await scene.connect(scene.network.options(settings)), queue);
    const sender = await scene.sender(await scene.connect());
    await scene.confirmed(...messages.map((message) => scene.send(sender, queue, message)));
    return { queue, deliveries: await received(messages.length) };
  }

  it('names its exchange and routing key', async () => {
    const { exchange, queue } = await scene.route();
    await scene.confirmed(scene.send(await scene.sender(await scene.connect(), { exchange }), 'trück.7'));

    const [{ exchange: from, routingKey, redelivered, defect }] = await scene.contents(queue);

    expect([from, routingKey, redelivered, defect]).toEqual([exchange, 'trück.7', false, undefined]);
  });

  it('has the empty exchange when it was sent straight to a queue', async () => {
    const { queue, deliveries } = await carry([{}]);

    expect([deliveries[0].exchange, deliveries[0].routingKey]).toEqual(['', queue]);
  });

  it('keeps its body, whatever the size, long after its callback has returned', async () => {
    const sizes = [0, 1, 100, 4095, 65_536, 131_064, 131_065, 1_000_000, ...Array<number>(80).fill(3000)];
    const bodies = sizes.map((size) => randomBytes(size));

    const { deliveries } = await carry(bodies.map((body) => ({ body })));

    const intact = deliveries.map(({ body }, index) => Buffer.isBuffer(body) && body.equals(bodies[index]));
    expect(intact).toEqual(sizes.map(() => true));
  });

  it('may be a text, sent as UTF-8, or a view into a larger array', async () => {
    const [text, long] = ['grüße 🚚', '🚚é'.repeat(50_000)];
    const view = new Uint8Array([0, 65, 66, 0]).subarray(1, 3);

    const { deliveries } = await carry([{ body: text }, { body: long }, { body: view }]);

    expect(deliveries.map(({ body }) => body.toString())).toEqual([text, long, 'AB']);
  });

  it('keeps its properties and the values of its headers', async () => {
    const properties: MessageProperties = {
      contentType: 'application/json',
      contentEncoding: 'identity',
      deliveryMode: 2,
      priority: 3,
      correlationId: 'correlation',
      replyTo: 'replies',
      expiration: '600000',
      messageId: 'message',
      timestamp: new Date('2030-01-02T03:04:05Z'),
      type: 'truck.moved',
      appId: 'fleet',
      headers: {
        text: 'é',
        yes: true,
        small: -1,
        large: 2 ** 40,
        huge: 2n ** 60n,
        ratio: 0.5,
        bytes: Buffer.of(0, 255),
      },
    };

    const { deliveries } = await carry([{ properties }]);

    expect(deliveries[0].properties).toMatchObject(properties);
  });

  it('can be sent again with the wire types that it came with', async () => {
    const headers = { narrow: typed('int8', 1), wide: typed('int64', 1), single: typed('float', 2) };
    const [first] = (await carry([{ properties: { headers, messageId: 'id' } }])).deliveries;

    const [second] = (await carry([{ properties: first.exactProperties() }])).deliveries;

    expect(second.properties).toMatchObject({ messageId: 'id', headers: { narrow: 1, wide: 1, single: 2 } });
    expect(second.exactProperties().headers).toMatchObject(headers);
  });

  it('gives a fresh copy of its exact properties each time', async () => {
    const [delivery] = (await carry([{ properties: { headers: { kept: 'yes' } } }])).deliveries;

    delete delivery.exactProperties().headers!.kept;

    expect(delivery.exactProperties().headers).toHaveProperty('kept');
    expect(delivery.properties.headers).toHaveProperty('kept');
  });

  it('arrives with a defect when its headers break a limit, and harms no other', async () => {
    const properties = { contentType: 'text/plain', headers: { 'x-opt-deep': { a: { b: { c: { d: 1 } } } } } };

    const { deliveries } = await carry([{ properties, body: 'kept' }, {}], { limits: { maxNesting: 2 } });

    const [broken, next] = deliveries;
    expect(broken.defect).toEqual(amqpError());
    expect([broken.body.toString(), broken.properties.contentType]).toEqual(['kept', 'text/plain']);
    expect(broken.exactProperties().headers).toEqual({ [UNREADABLE_HEADERS]: expect.any(Uint8Array) });
    expect(broken.settle('accept')).toBe(true);
    expect(next.defect).toBeUndefined();
  });
}
