import { gunzipSync, gzipSync } from 'node:zlib';
import { typed } from 'nestjs-amqp-kit';
import { compileApp, NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { handlers, inbox } from '../support/inbox.js';
import { useObserver } from '../support/observer.js';

describeBroker('bodies', () => {
  const observer = useObserver();

  async function boot(options: any = {}, [exchange, queue] = ['events', 'in'].map(uniqueName)) {
    const out = uniqueName('out');
    const [got, contexts] = [inbox(), inbox()];
    const on = (payload, context) => [got.add(payload), contexts.add(context)];
    const { publisher } = await startApp(
      { ...NO_RETRIES, topology: { queues: [out] }, ...options },
      { providers: [handlers({ on: [{ exchange, queue, concurrency: 1, retry: { inPlace: true } }, on] })] },
    );
    const written = async (payload, publishOptions?) => {
      await publisher.sendToQueue(out, payload, publishOptions);
      const { content, properties } = await observer.take(out);
      return { content, properties, seen: [properties.contentType, content.toString()] };
    };
    return { publisher, queue, got, contexts, written };
  }

  it('writes bytes as they are, and all else as JSON unless told otherwise', async () => {
    const { written } = await boot();
    expect((await written({ id: 1 })).seen).toEqual(['application/json', '{"id":1}']);
    expect((await written('é')).seen).toEqual(['application/json', '"é"']);
    expect((await written(null)).seen).toEqual(['application/json', 'null']);
    expect((await written(Buffer.from('raw'))).seen).toEqual(['application/octet-stream', 'raw']);
    expect((await written('é', { contentType: 'text/plain' })).seen).toEqual(['text/plain', 'é']);
    expect(gunzipSync((await written([1], { contentEncoding: 'gzip' })).content).toString()).toBe('[1]');
  });

  it("reads another client's bodies by their label, and always offers the bytes", async () => {
    const { queue, got, contexts } = await boot();
    const bodies = [
      [Buffer.from('{"id":1}'), {}, { id: 1 }],
      [Buffer.from('hello'), {}, Buffer.from('hello')],
      [Buffer.alloc(0), {}, Buffer.alloc(0)],
      [Buffer.from('12'), { contentType: 'text/plain' }, '12'],
      [Buffer.from('12'), { contentType: 'application/x-protobuf' }, Buffer.from('12')],
      [gzipSync('[1]'), { contentType: 'application/json', contentEncoding: 'gzip:UTF-8' }, [1]],
    ] as const;
    for (const [body, properties] of bodies) await observer.send('', queue, body, properties);
    expect(await got.received(bodies.length)).toEqual(bodies.map(([, , payload]) => payload));
    expect(contexts.items.map(({ body }) => body)).toEqual(bodies.map(([body]) => body));
  });

  it.each([
    ['broken JSON', Buffer.from('{"id":'), {}, 'application/json'],
    [
      'a body that grows past the limit',
      gzipSync(' '.repeat(5_000)),
      { contentEncoding: 'gzip' },
      'maxInboundBodyBytes',
    ],
    ['a body above the limit', Buffer.from(`[${' '.repeat(5_000)}]`), {}, 'maxInboundBodyBytes'],
  ])('parks %s at once, and goes on', async (_, body, properties, cause) => {
    const { queue, got } = await boot({ limits: { maxInboundBodyBytes: 1_000 } });
    await observer.send('', queue, body, { contentType: 'application/json', ...properties });
    await observer.send('', queue, 1);
    const parked = await observer.take(`${queue}.dead`);
    expect(parked.content).toEqual(body);
    expect(parked.properties.headers).toMatchObject({
      'amqp-kit-reason': 'undecodable',
      'amqp-kit-attempt': 1,
      'amqp-kit-error': expect.stringContaining(cause),
    });
    expect(await got.received(1)).toEqual([1]);
  });

  it('uses a codec for its content type, both ways', async () => {
    class Csv {
      separator = ';';
      encode(row) {
        return row.join(this.separator);
      }
      decode(body) {
        return body.toString().split(this.separator);
      }
    }
    const { queue, got, written } = await boot({ codecs: { 'text/csv': new Csv() } });
    expect((await written([1, 2], { contentType: 'text/csv' })).seen).toEqual(['text/csv', '1;2']);
    await observer.send('', queue, Buffer.from('a;b'), { contentType: 'Text/CSV; header=absent' });
    expect(await got.received(1)).toEqual([['a', 'b']]);
  });

  it("uses a destination's transformer in place of the default one", async () => {
    const [exchange, queue] = ['events', 'in'].map(uniqueName);
    const transformers = [
      {
        inbound: (payload) => `${payload} in`,
        outbound: (payload, { headers }) => ((headers.version = 2), `${payload} out`),
      },
      { exchange, outbound: (payload) => `${payload} to exchange` },
    ];
    const { publisher, got, written } = await boot({ transformers }, [exchange, queue]);
    await publisher.sendToQueue(queue, 'a');
    await publisher.publish(exchange, 'key', 'b');
    expect(await got.received(2)).toEqual(['a out in', 'b to exchange']);
    expect((await written('c')).properties.headers).toEqual({ version: 2 });
  });

  it("prefers a queue's transformer, and treats its throw as a bad message", async () => {
    const [exchange, queue] = ['events', 'in'].map(uniqueName);
    const unwrap = (payload) => payload.data.id;
    const transformers = [
      { exchange, inbound: () => 'wrong' },
      { queue, inbound: unwrap, outbound: unwrap },
    ];
    const { publisher, got } = await boot({ transformers }, [exchange, queue]);
    await observer.send(exchange, 'key', {});
    await observer.send(exchange, 'key', { data: { id: 1 } });
    expect(await got.received(1)).toEqual([1]);
    expect((await observer.take(`${queue}.dead`)).properties.headers['amqp-kit-reason']).toBe('undecodable');
    await expect(publisher.sendToQueue(queue, {})).rejects.toMatchObject({ code: 'INVALID_MESSAGE' });
    await expect(compileApp({ transformers: [{ queue }, { queue }] })).rejects.toThrow('same destination');
  });

  it('keeps the types of header values', async () => {
    const { publisher, queue, contexts } = await boot();
    const headers = {
      text: 'é',
      flag: false,
      none: null,
      numbers: [-1, 2 ** 40, 1.5, 2n ** 60n],
      nested: { bytes: Buffer.from([0, 255]), at: new Date(5_000) },
    };
    await publisher.sendToQueue(queue, 1, { headers: { ...headers, long: typed('int64', 12) } });
    expect((await contexts.received(1))[0].headers).toEqual({ ...headers, long: 12 });
  });
});
