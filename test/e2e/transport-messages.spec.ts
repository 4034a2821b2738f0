import { AsyncLocalStorage } from 'node:async_hooks';
import { gzipSync } from 'node:zlib';
import { Controller } from '@nestjs/common';
import { EventPattern, MessagePattern, RmqRecordBuilder } from '@nestjs/microservices';
import type { AmqpTransportOptions } from 'nestjs-amqp-kit';
import { concat, finalize, lastValueFrom, NEVER, of } from 'rxjs';
import { startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { newClient, startServer } from '../support/microservice.js';
import { until } from '../support/wait.js';
import { useWitness } from '../support/witness.js';

describeBroker(`the transport's messages`, () => {
  const witness = useWitness();

  /** `calls` gets the pattern of each method that runs, and its payload. */
  async function serve(
    patterns: (string | undefined)[],
    options: AmqpTransportOptions = {},
    answer = (data: any): unknown => data,
  ) {
    const queue = uniqueName('service');
    const calls: unknown[] = [];
    const controllers = patterns.map((pattern) => {
      @Controller()
      class Service {
        @(pattern === 'ask' ? MessagePattern(pattern) : EventPattern(pattern))
        take(data: unknown) {
          calls.push([pattern, data]);
          return answer(data);
        }
      }
      return Service;
    });
    const started = await startServer({ queue, retry: false, ...options }, { controllers });
    const send = (body: string | Buffer, properties = {}) =>
      witness.channel.sendToQueue(queue, Buffer.from(body), properties);
    const called = (wanted: number) => until(() => calls.length >= wanted && calls, `${wanted} calls`);
    return { ...started, queue, send, called };
  }

  it('are envelopes whatever their labels, the order of their keys and their white space', async () => {
    const { send, called } = await serve(['job']);
    const labels = [
      { contentType: 'text/plain' },
      { contentType: 'application/octet-stream' },
      { contentType: 'application/xml' },
      { contentType: 'text/plain; charset=utf-16' },
      { contentType: 'application/json', contentEncoding: 'gzip' },
      { contentEncoding: 'latin1' },
    ];
    const bodies = ['{"data":"é","pattern":"job"}', '\n { "pattern" : "job", "data" : "é" }'];
    for (const label of labels) for (const body of bodies) send(body, label);
    send(gzipSync(bodies[0]), { contentType: 'application/json', contentEncoding: 'gzip' });
    send(Buffer.from(bodies[0], 'latin1'), { contentType: 'application/json; charset=iso-8859-1' });
    expect(await called(14)).toEqual(Array(14).fill(['job', 'é']));
  });

  it('are envelopes with no data, though they have other fields', async () => {
    const { send, called } = await serve(['job']);
    send('{"sentAt":1,"pattern":"job"}');
    expect(await called(1)).toEqual([['job', undefined]]);
  });

  it('keep their content type when they are bare and go by their routing key', async () => {
    const exchange = uniqueName('fleet');
    const { called } = await serve(['job', undefined], { exchange });
    const text = '{"pattern":"stripes","data":3}';
    for (const contentType of ['text/plain', 'application/octet-stream'])
      witness.channel.publish(exchange, 'job', Buffer.from(text), { contentType });
    expect(await called(2)).toEqual([
      ['job', text],
      ['job', Buffer.from(text)],
    ]);
  });

  it('reach a handler without a pattern as bytes if they are no text, and decompressed', async () => {
    const { send, called } = await serve([undefined]);
    send(Buffer.from([0xff, 0]));
    send(gzipSync('{"n":1}'), { contentEncoding: 'gzip' });
    expect(await called(2)).toEqual([
      [undefined, Buffer.from([0xff, 0])],
      [undefined, { n: 1 }],
    ]);
  });

  it('reach a handler without a pattern when a deserializer gives none', async () => {
    const { send, called } = await serve([undefined], { deserializer: { deserialize: (data) => ({ data }) } });
    send('{"n":1}');
    expect(await called(1)).toEqual([[undefined, { n: 1 }]]);
  });

  it('are parked, and not given to a handler without a pattern, if they name an unknown one', async () => {
    const { send, server, queue, counts } = await serve([undefined]);
    send('{"pattern":"newer","data":1}');
    await until(() => counts().parked === 1, 'the parking');
    expect(await server.deadLetters.list(queue)).toMatchObject([{ reason: 'unmatched' }]);
  });

  it('may be requests without a payload', async () => {
    const exchange = uniqueName('fleet');
    await serve(['ask'], { exchange }, (data) => typeof data);
    expect(await (await startApp()).rpc.request(exchange, 'ask')).toBe('undefined');
  });

  it(`keep a record's expiration and persistence`, async () => {
    const queue = uniqueName('unserved');
    const client = newClient({ queue });
    await client.connect();
    const options = { expiration: 9_000, persistent: true, deliveryMode: 1 };
    const call = client.send('ask', new RmqRecordBuilder(1).setOptions(options).build()).subscribe();
    expect((await witness.take(queue)).properties).toMatchObject({ expiration: '9000', deliveryMode: 2 });
    call.unsubscribe();
  });

  it('leave room for the next request by the time that their reply arrives', async () => {
    const { queue } = await serve(['ask']);
    const client = newClient({ queue, publishBuffer: { maxMessages: 1 } });
    const second = new Promise((resolve) =>
      client.send('ask', 1).subscribe(() => resolve(lastValueFrom(client.send('ask', 2)))),
    );
    expect(await second).toBe(2);
  });

  it('are serialized within the async context of the start hook', async () => {
    const store = new AsyncLocalStorage<string>();
    const serializer = { serialize: (packet) => ({ ...packet, response: store.getStore() }) };
    const { server, queue } = await serve(['ask'], { serializer });
    server.setOnProcessingStartHook((_, __, done) => void store.run('trace-1', done));
    expect(await lastValueFrom(newClient({ queue }).send('ask', 1))).toBe('trace-1');
  });

  describe('to a reply queue that refuses large ones', () => {
    async function askFor(answer: () => unknown) {
      const replyTo = uniqueName('small');
      await witness.channel.assertQueue(replyTo, {
        arguments: { 'x-max-length-bytes': 200, 'x-overflow': 'reject-publish' },
      });
      const { send } = await serve(['ask'], {}, answer);
      send('{"pattern":"ask","data":1,"id":"a"}', { replyTo, correlationId: 'a' });
      return JSON.parse((await witness.take(replyTo)).content.toString());
    }
    const failure = { err: { status: 'error', message: 'Internal server error' }, isDisposed: true };

    it('are replaced by an error', async () => {
      expect(await askFor(() => 'x'.repeat(300))).toEqual(failure);
    });

    it('end their stream at once, though it has no further value', async () => {
      let ended = false;
      const values = concat(of('x'.repeat(300)), NEVER).pipe(finalize(() => (ended = true)));
      expect([await askFor(() => values), ended]).toEqual([failure, true]);
    });
  });
});
