/** Our codec against one that we didn't write. */
import { createRequire } from 'node:module';
import * as amqplib from 'amqplib';
import fc from 'fast-check';
import { typed } from 'nestjs-amqp-kit/client';
import { type MethodName, methodId, METHODS } from '../../libs/amqp091/codec/method-table.js';
import { encodeMethod } from '../../libs/amqp091/codec/methods.js';
import { argsOf, seeded } from '../client/arbitraries.js';
import { afterTest, scene } from '../client/scene.js';
import { brokerUrl, describeBroker } from '../support/broker.js';
import { until } from '../support/wait.js';

const as = (type: string, value: unknown) => ({ '!': type, value });
const at = new Date(1_700_000_000_000);

/** As we write it, as we read it, as amqplib writes it, and as amqplib reads it. */
const FIELDS: Record<string, [any, unknown, unknown, unknown]> = {
  boolean: [true, true, true, true],
  int8: [typed('int8', -128), -128, as('int8', -128), -128],
  uint8: [typed('uint8', 255), 255, as('uint8', 255), 255],
  int16: [typed('int16', -32_768), -32_768, as('int16', -32_768), -32_768],
  uint16: [typed('uint16', 65_535), 65_535, as('uint16', 65_535), 65_535],
  int32: [-(2 ** 31), -(2 ** 31), as('int32', -(2 ** 31)), -(2 ** 31)],
  uint32: [typed('uint32', 2 ** 32 - 1), 2 ** 32 - 1, as('uint32', 2 ** 32 - 1), 2 ** 32 - 1],
  int64: [-(2 ** 53) + 1, -(2 ** 53) + 1, as('int64', -(2 ** 53) + 1), -(2 ** 53) + 1],
  smallInt64: [typed('int64', 12), 12, as('int64', 12), 12],
  bigint: [2n ** 60n, 2n ** 60n, as('int64', 2 ** 60), 2 ** 60],
  float: [typed('float', 1.5), 1.5, as('float', 1.5), 1.5],
  double: [Math.PI, Math.PI, as('double', Math.PI), Math.PI],
  wholeDouble: [typed('double', 3), 3, as('double', 3), 3],
  decimal: [
    typed('decimal', { scale: 2, value: 314 }),
    typed('decimal', { scale: 2, value: 314 }),
    as('decimal', { places: 2, digits: 314 }),
    as('decimal', { places: 2, digits: 314 }),
  ],
  timestamp: [at, at, as('timestamp', 1_700_000_000), as('timestamp', 1_700_000_000)],
  string: ['Grüße 😀', 'Grüße 😀', 'Grüße 😀', 'Grüße 😀'],
  bytes: [Uint8Array.of(0, 255), Buffer.of(0, 255), Buffer.of(0, 255), Buffer.of(0, 255)],
  void: [null, null, null, null],
  array: [
    ['a', [true]],
    ['a', [true]],
    ['a', [true]],
    ['a', [true]],
  ],
  table: [{ a: { b: 'c' } }, { a: { b: 'c' } }, { a: { b: 'c' } }, { a: { b: 'c' } }],
};

const [weWrite, weRead, theyWrite, theyRead] = [0, 1, 2, 3].map((column) =>
  Object.fromEntries(Object.entries(FIELDS).map(([name, row]) => [name, row[column]])),
);

/** All but the headers, the timestamp, and the cluster id, which amqplib can only read. */
const PROPERTIES = {
  contentType: 'application/json',
  contentEncoding: 'gzip',
  deliveryMode: 2,
  priority: 200,
  correlationId: 'corrélation',
  replyTo: 'replies',
  expiration: '600000',
  messageId: 'message',
  type: 'order',
  userId: decodeURIComponent(new URL(brokerUrl).username) || 'guest',
  appId: 'fleet',
};

describeBroker('beside amqplib, through the broker', () => {
  const body = Buffer.alloc(300_000, 'across three frames');

  async function setUp() {
    const { channel, queue } = await scene();
    const connection = await amqplib.connect(brokerUrl, { noDelay: true });
    afterTest(() => connection.close());
    const theirs = await connection.createChannel();
    theirs.sendToQueue(queue, body, { ...PROPERTIES, timestamp: at.getTime() / 1000, headers: theyWrite });
    const fromThem = await until(() => channel.get(queue, { noAck: true }), "amqplib's message");
    return { channel, queue, theirs, fromThem };
  }

  it('we read every property and field type that it writes', async () => {
    const { fromThem } = await setUp();
    expect(fromThem.properties).toEqual({ ...PROPERTIES, timestamp: at, headers: weRead });
    expect(fromThem.body.equals(body)).toBe(true);
  });

  it('it reads every property and field type that we write', async () => {
    const { channel, queue, theirs } = await setUp();
    await channel.publishConfirmed('', queue, body, {
      ...PROPERTIES,
      clusterId: 'eu',
      timestamp: at,
      headers: weWrite,
    });
    const message: any = await theirs.get(queue);
    expect(message.properties).toEqual({ ...PROPERTIES, clusterId: 'eu', timestamp: 1_700_000_000, headers: theyRead });
    expect(message.content.equals(body)).toBe(true);
  });

  it('we both choose the same wire types, and a copy of its message keeps them', async () => {
    const { channel, queue, fromThem } = await setUp();
    await channel.publishConfirmed('', queue, '', { ...PROPERTIES, timestamp: at, headers: weWrite });
    await channel.publishConfirmed('', queue, '', fromThem.exactProperties());
    for (const ours of [await channel.get(queue), await channel.get(queue)]) {
      expect(ours?.exactProperties()).toEqual(fromThem.exactProperties());
    }
    expect(fromThem.exactProperties().headers).toMatchObject({ uint8: weWrite.uint8, smallInt64: weWrite.smallInt64 });
  });
});

describe("beside amqplib's method definitions", () => {
  const definitions = createRequire(require.resolve('amqplib'))('./lib/defs.js');

  it.each(Object.keys(METHODS) as MethodName[])('%s has the same id, fields and bytes', (name) => {
    const info = definitions.info(methodId(name));
    expect(info.name.toLowerCase()).toBe(name.replace(/[.-]/g, ''));
    const ours = Object.entries(METHODS[name][2]);
    expect(info.args.map(({ type }) => type)).toEqual(ours.map(([, domain]) => domain));
    const theirNames = info.args.map((arg) => arg.name);
    ours.forEach(([field], index) => {
      if (!/^(reserved|vhost)/.test(field)) expect(theirNames[index].toLowerCase()).toBe(field.toLowerCase());
    });

    fc.assert(
      fc.property(argsOf(name), (args) => {
        // The two choose different widths for a bare number, and tables are compared above.
        for (const [field, domain] of ours) if (domain === 'table') args[field] = { key: 'value' };
        const theirArgs = Object.fromEntries(ours.map(([field], index) => [theirNames[index], args[field]]));
        expect(encodeMethod(7, name, args).toString('hex')).toBe(
          definitions.encodeMethod(methodId(name), 7, theirArgs).toString('hex'),
        );
      }),
      seeded(10),
    );
  });
});
