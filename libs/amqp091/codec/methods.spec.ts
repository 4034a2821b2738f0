import fc from 'fast-check';
import { argsOf, deliveryTag, seeded, shortText } from '../../../test/client/arbitraries.js';
import { framesIn, written } from '../../../test/client/frames.js';
import { ByteReader } from '../../wire/byte-reader.js';
import { readDeliver, writeAck, writeNack, writePublish, writeReject } from './hot-frames.js';
import { type MethodName, METHODS } from './method-table.js';
import { decodeMethod, encodeMethod } from './methods.js';
import { PublishMethod } from './publish-method.js';

const channels = fc.nat(65_535);

describe('the method table', () => {
  it.each(Object.keys(METHODS) as MethodName[])('reads %s as it wrote it', (name) => {
    fc.assert(
      fc.property(channels, argsOf(name), (channel, args) => {
        expect(framesIn(encodeMethod(channel, name, args))).toEqual([{ channel, name, ...args }]);
      }),
      seeded(15),
    );
  });

  it('refuses a method that it does not know', () => {
    expect(() => decodeMethod((30 << 16) | 10, new ByteReader())).toThrow('method 10 of class 30 is unknown');
  });

  it('refuses a frame one byte over the limit', () => {
    const { length } = encodeMethod(1, 'queue.declare', { queue: 'jobs' });
    expect(encodeMethod(1, 'queue.declare', { queue: 'jobs' }, length)).toHaveLength(length);
    expect(() => encodeMethod(1, 'queue.declare', { queue: 'jobs' }, length - 1)).toThrow('a frame holds');
  });
});

describe('the hand-written frames', () => {
  it('publish as the table does', () => {
    fc.assert(
      fc.property(channels, shortText, shortText, fc.boolean(), (channel, exchange, routingKey, mandatory) => {
        expect(written((writer) => writePublish(writer, channel, exchange, routingKey, mandatory))).toEqual(
          encodeMethod(channel, 'basic.publish', { exchange, routingKey, mandatory }),
        );
      }),
      seeded(),
    );
  });

  it('publish as the table does, however destinations repeat and change', () => {
    const name = fc.constantFrom('', 'orders', 'ørders');
    const destinations = fc.array(fc.record({ exchange: name, routingKey: name, mandatory: fc.boolean() }));
    fc.assert(
      fc.property(channels, destinations, fc.integer({ min: 1, max: 4 }), (channel, distinct, times) => {
        const method = new PublishMethod(channel);
        for (const to of distinct.flatMap((one) => Array(times).fill(one))) {
          expect(written((writer) => method.write(writer, to.exchange, to.routingKey, to.mandatory))).toEqual(
            encodeMethod(channel, 'basic.publish', to),
          );
        }
      }),
      seeded(),
    );
  });

  it('publish with what a key of bytes holds now, and refuse a key that is too long every time', () => {
    const method = new PublishMethod(1);
    const publish = (key) => written((writer) => method.write(writer, 'orders', key, true));
    const key = Buffer.alloc(1);
    for (const routingKey of 'abcd') {
      key.write(routingKey);
      expect(publish(key)).toEqual(
        encodeMethod(1, 'basic.publish', { exchange: 'orders', routingKey, mandatory: true }),
      );
      expect(() => publish(undefined)).toThrow('must be a string');
    }
    for (let time = 0; time < 3; time++) expect(() => publish('x'.repeat(256))).toThrow('at most 255 fit');
  });

  it.each([
    ['basic.ack', writeAck, 'multiple'],
    ['basic.nack', writeNack, 'requeue'],
    ['basic.reject', writeReject, 'requeue'],
  ] as const)('write %s as the table does', (name, write, flag) => {
    fc.assert(
      fc.property(channels, deliveryTag, fc.boolean(), (channel, tag, set) => {
        expect(written((writer) => write(writer, channel, tag, set))).toEqual(
          encodeMethod(channel, name, { deliveryTag: tag, [flag]: set }),
        );
      }),
      seeded(),
    );
  });

  it('read a delivery as the table wrote it', () => {
    fc.assert(
      fc.property(argsOf('basic.deliver'), (args) => {
        expect(readDeliver(new ByteReader(encodeMethod(1, 'basic.deliver', args).subarray(11, -1)))).toEqual(args);
      }),
      seeded(),
    );
  });
});
