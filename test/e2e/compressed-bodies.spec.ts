import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync, inflateSync } from 'node:zlib';
import { Controller } from '@nestjs/common';
import { EventPattern } from '@nestjs/microservices';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { lastValueFrom, toArray } from 'rxjs';
import { CompressedBody } from '../../libs/runtime/message/compression.js';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { alwaysFails, startJobs } from '../support/handlers.js';
import { inbox } from '../support/inbox.js';
import { newClient, startServer } from '../support/microservice.js';
import { useObserver } from '../support/observer.js';

const JSON_TYPE = 'application/json';
const KOMBU = { contentType: JSON_TYPE, contentEncoding: 'utf-8', headers: { compression: 'application/x-gzip' } };
const GZIP = { contentType: JSON_TYPE, contentEncoding: 'gzip' };
/** Too large to be decompressed on the event loop. */
const PADDING = ' '.repeat(1_500_000);

describeBroker('compressed bodies', () => {
  const observer = useObserver();
  const inflateOnEventLoop = jest.spyOn(CompressedBody.prototype, 'inflateNow');
  beforeEach(() => inflateOnEventLoop.mockClear());

  it.each([
    ['small', ''],
    ['large', PADDING],
  ])('reach a handler decoded and in order, however a %s one is labelled', async (_, padding) => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue }, undefined, NO_RETRIES);
    const ways = [
      [deflateSync, KOMBU],
      [Buffer.from, { contentType: JSON_TYPE }],
      [gzipSync, KOMBU],
      [Buffer.from, KOMBU],
      [deflateSync, { headers: { compression: Buffer.from('application/x-gzip') } }],
      [brotliCompressSync, { ...KOMBU, headers: { compression: 'application/x-brotli' } }],
      [gzipSync, { ...KOMBU, contentEncoding: 'gzip' }],
      [deflateSync, GZIP],
      [gzipSync, { contentEncoding: 'deflate' }],
      [deflateRawSync, { contentEncoding: 'deflate' }],
      [(text) => Buffer.concat([gzipSync(text), gzipSync(' '), Buffer.alloc(4)]), GZIP],
    ] as [(text: string) => Buffer, object][];
    for (const [index, [compress, properties]] of ways.entries()) {
      observer.channel.sendToQueue(queue, compress(`${index}${index === 1 ? '' : padding}`), properties);
    }
    await jobs.reaches('handled', ways.length);
    expect(jobs.calls.map(({ payload }) => payload)).toEqual([...ways.keys()]);
    expect(inflateOnEventLoop).not.toHaveBeenCalled();
  });

  it.each([
    ['is cut short', deflateSync(`1${PADDING}`).subarray(0, -2), KOMBU, 'not valid deflate'],
    ['grows past the limit', deflateSync(PADDING + PADDING), KOMBU, 'limits.maxInboundBodyBytes'],
    ['needs bzip2', Buffer.from('BZh91AY&SY'), { ...KOMBU, headers: { compression: 'application/x-bz2' } }, 'with bz2'],
    ['needs zstd', Buffer.from([0x28, 0xb5, 0x2f, 0xfd]), { ...GZIP, contentEncoding: 'zstd' }, 'with zstd'],
  ])('park one that %s, and say so', async (_, body, properties, cause) => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue }, undefined, { ...NO_RETRIES, limits: { maxInboundBodyBytes: 2_000_000 } });
    await observer.send('', queue, body, properties);
    await jobs.reaches('parked', 1);
    expect(await jobs.deadLetters.list(queue)).toMatchObject([
      { reason: 'undecodable', error: expect.stringContaining(cause), payload: undefined },
    ]);
  });

  it("leave alone an app's own header of that name, and a codec that reads kombu's", async () => {
    const [queue, file] = [uniqueName('jobs'), gzipSync('file')];
    const decode = (body, { headers }) => String(headers.compression ? inflateSync(body) : body);
    const jobs = await startJobs({ queue }, undefined, {
      ...NO_RETRIES,
      codecs: { 'a/b': { encode: String, decode } },
    });
    await observer.send('', queue, file, { headers: { compression: 'gzip' } });
    await observer.send('', queue, deflateSync('text'), { ...KOMBU, contentType: 'a/b' });
    await jobs.reaches('handled', 2);
    expect(jobs.calls.map(({ payload }) => payload)).toEqual([file, 'text']);
  });

  it.each([
    ['without', undefined],
    ['with', { deserialize: (packet) => packet }],
  ])('reach an AmqpServer %s a deserializer', async (_, deserializer) => {
    const [queue, seen] = [uniqueName('service'), inbox()];
    @Controller()
    class Service {
      @EventPattern('job')
      job(data: number) {
        seen.add(data);
      }
    }
    await startServer({ queue, deserializer, retry: false }, { controllers: [Service] });
    await observer.send('', queue, deflateSync(`{"pattern":"job","data":1}${PADDING}`), KOMBU);
    await observer.send('', queue, deflateSync('{"pattern":"job","data":2}'), KOMBU);
    // Nest sends a record as text, whatever encoding it names.
    await observer.send('', queue, { pattern: 'job', data: 3 }, { contentEncoding: 'gzip' });
    expect(await seen.received(3)).toEqual([1, 2, 3]);
    expect(inflateOnEventLoop).not.toHaveBeenCalled();
  });

  it('reach a caller as replies, in order', async () => {
    const queue = uniqueName('ask');
    const { rpc } = await startApp({ topology: { queues: [queue] } });
    async function reply(texts: string[], lastHeaders = {}) {
      const { replyTo, correlationId } = (await observer.take(queue)).properties;
      for (const text of texts) {
        const headers = { ...KOMBU.headers, ...(text === texts.at(-1) && lastHeaders) };
        observer.channel.sendToQueue(replyTo, deflateSync(text), { ...KOMBU, headers, correlationId });
      }
    }
    const values = lastValueFrom(rpc.requestStream('', queue, 0).pipe(toArray()));
    await reply([`1${PADDING}`, '2', ''], { 'amqp-kit-rpc-end': 2 });
    expect(await values).toEqual([1, 2]);

    const packets = lastValueFrom(newClient({ queue }).send('ask', 0).pipe(toArray()));
    await reply([`{"response":1}${PADDING}`, '{"response":2,"isDisposed":true}']);
    expect(await packets).toEqual([1, 2]);
    expect(inflateOnEventLoop).not.toHaveBeenCalled();
  });
});

describe("a stored message's payload", () => {
  function countingCodec() {
    const decode = jest.fn((body: Buffer) => ({ text: String(body) }));
    return { decode, options: { ...NO_RETRIES, codecs: { 'a/b': { encode: String, decode } } } };
  }

  it('is decoded when it is first read, and not for a filter on anything else', async () => {
    const [broker, { decode, options }] = [new InMemoryBroker(), countingCodec()];
    const jobs = await startJobs({ queue: 'jobs' }, alwaysFails, {
      ...options,
      url: 'amqp://in-memory',
      driver: broker,
    });
    await jobs.publisher.sendToQueue('jobs', 'a', { contentType: 'a/b', contentEncoding: 'gzip' });
    await jobs.reaches('parked', 1);
    decode.mockClear();

    const [letter] = await jobs.deadLetters.list('jobs', { filter: ({ attempts }) => attempts === 1 });
    const stored = [letter, ...broker.queue('jobs.dead').messages, ...broker.published()];
    expect(await jobs.deadLetters.purge('jobs', { filter: { reason: 'failed' } })).toBe(1);
    expect(decode).not.toHaveBeenCalled();

    expect(stored.map((message) => ({ ...message }).payload)).toEqual([{ text: 'a' }, { text: 'a' }, { text: 'a' }]);
    expect(letter.payload).toBe(letter.payload);
    expect(decode).toHaveBeenCalledTimes(3);
    expect(Object.assign(letter, { payload: 'edited' }).payload).toBe('edited');
  });
});
