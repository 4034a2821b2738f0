import { randomUUID } from 'node:crypto';
import { deflateSync } from 'node:zlib';
import { RpcException } from '@nestjs/microservices';
import { typed } from 'nestjs-amqp-kit';
import { NO_RETRIES, startApp } from '../../support/app.js';
import { brokerUrl, describeBroker, retryDelays, uniqueName } from '../../support/broker.js';
import { alwaysFails, startJobs } from '../../support/handlers.js';
import { usePeer } from './peer.js';

const TEXT = 'grüße 🚚';
const payloadsOf = ({ calls }) => calls.map(({ payload }) => payload);

async function withQueue() {
  const queue = uniqueName('python');
  return Object.assign(await startApp({ topology: { queues: [queue] } }), { queue });
}

describeBroker('pika', () => {
  const pika = usePeer('pika', brokerUrl);

  it('sends bodies with and without a content type, and headers of each type', async () => {
    const queue = uniqueName('pika');
    const app = await startJobs({ queue }, undefined, NO_RETRIES);

    await pika.ask('send', { queue, body: '{"n": 1}', with_headers: true });
    await pika.ask('send', { queue, body: TEXT });
    await pika.ask('send', { queue, body: TEXT, content_type: 'text/plain' });

    await app.reaches('handled', 3);
    expect(payloadsOf(app)).toEqual([{ n: 1 }, Buffer.from(TEXT), TEXT]);
    expect(app.calls[0].context.headers).toEqual({
      text: TEXT,
      large: 2n ** 62n,
      negative: -5,
      price: typed('decimal', { scale: 2, value: 1234 }),
      at: new Date('2030-01-02T03:04:05Z'),
      bytes: Buffer.from([0xff, 0]),
      nothing: null,
      nested: { list: [1, 'a', true] },
    });
  });

  it('gets its headers back unchanged from a dead queue, also with a timestamp in milliseconds', async () => {
    const [queue, untouched] = [uniqueName('pika'), uniqueName('untouched')];
    const app = await startJobs({ queue, retry: { delaysMs: retryDelays(10) } }, alwaysFails);
    const message = { body: '1', with_headers: true, timestamp: 1_900_000_000_123 };

    for (const to of [queue, untouched]) await pika.ask('send', { ...message, queue: to });

    await app.reaches('parked', 1);
    const { headers, timestamp } = await pika.ask('take', { queue: untouched });
    expect(await pika.ask('take', { queue: `${queue}.dead` })).toMatchObject({ headers, timestamp });
  });

  it('reads what we publish', async () => {
    const { publisher, queue } = await withQueue();
    const headers = { text: TEXT, count: 12, large: 2n ** 62n, ratio: 0.5, list: [true, null] };

    await publisher.sendToQueue(queue, { id: TEXT }, { messageId: 'm-1', timestamp: new Date(5000), headers });

    expect(await pika.ask('take', { queue })).toEqual({
      payload: { id: TEXT },
      content_type: 'application/json',
      delivery_mode: 2,
      message_id: 'm-1',
      timestamp: 5,
      headers: { text: `'${TEXT}'`, count: '12', large: String(2n ** 62n), ratio: '0.5', list: '[True, None]' },
    });
  });

  it('calls and answers', async () => {
    const { connection, rpc, queue } = await withQueue();
    const ours = uniqueName('triple');
    await connection.respond({ queue: ours }, (n: number) => {
      if (n < 0) throw new RpcException('too small');
      return 3 * n;
    });

    expect(await pika.ask('call', { queue: ours, body: '7' })).toEqual(['c-1', '21', null]);
    expect((await pika.ask('call', { queue: ours, body: '-1' }))[2]).toEqual({ 'amqp-kit-rpc-error': 'too small' });
    expect((await Promise.all([rpc.request('', queue, 7), pika.ask('answer', { queue })]))[0]).toBe(14);
  });
});

describeBroker('kombu and Celery', () => {
  const python = usePeer('celery', brokerUrl);
  // In a worker's process, Celery doesn't declare its reply queue before it sends a task.
  const worker = usePeer('celery', brokerUrl);

  it('send JSON, compressed JSON, text and bytes; a pickle stays bytes', async () => {
    const queue = uniqueName('kombu');
    const app = await startJobs({ queue }, undefined, NO_RETRIES);
    const sent = [
      { payload: 'json' },
      { payload: 'json', compression: 'zlib' },
      { payload: 'dated' },
      { payload: 'text' },
    ];

    for (const message of [...sent, { payload: 'bytes' }, { payload: 'json', serializer: 'pickle' }])
      await python.ask('send', { queue, ...message });

    await app.reaches('handled', 6);
    expect(payloadsOf(app)).toEqual([
      { id: TEXT },
      { id: TEXT },
      { at: { __type__: 'datetime', __value__: '2030-01-02T03:04:05' } },
      TEXT,
      Buffer.from([0xff, 0]),
      expect.any(Buffer),
    ]);
  });

  it('send a compression that needs a codec, which is parked with the cause', async () => {
    const queue = uniqueName('kombu');
    const app = await startJobs({ queue }, undefined, NO_RETRIES);

    await python.ask('send', { queue, payload: 'json', compression: 'bzip2' });

    await app.logged('compressed with bz2');
    await app.reaches('parked', 1);
  });

  it('read our JSON, text and bytes, and JSON that is compressed their way', async () => {
    const { publisher, queue } = await withQueue();
    const compressed = { contentType: 'application/json', headers: { compression: 'application/x-gzip' } };
    const cases = [
      [{ id: TEXT }, {}, `{'id': '${TEXT}'}`],
      [TEXT, { contentType: 'text/plain' }, `'${TEXT}'`],
      [Buffer.from([0xff, 0]), { contentEncoding: 'binary' }, `b'\\xff\\x00'`],
      [deflateSync('[1]'), compressed, '[1]'],
    ] as const;

    for (const [payload, options, seen] of cases) {
      await publisher.sendToQueue(queue, payload, options);
      expect(await python.ask('take', { queue })).toBe(seen);
    }
  });

  it('run a task that we publish, and give its result or its failure to a request', async () => {
    const { publisher, rpc, queue } = await withQueue();
    const task = () => ({ headers: { task: 'billing.charge', id: randomUUID() }, timeoutMs: 60_000 });
    await worker.ask('work', { queue });

    await publisher.sendToQueue(queue, [[{ cents: 1 }], { currency: 'USD' }, {}], task());

    expect(await worker.events(1)).toEqual([[{ cents: 1 }, 'USD']]);
    expect(await rpc.request('', queue, [[{ cents: 2 }], {}, {}], task())).toMatchObject({
      status: 'SUCCESS',
      result: 4,
    });
    expect(await rpc.request('', queue, [[{ cents: -1 }], {}, {}], task())).toMatchObject({
      status: 'FAILURE',
      result: { exc_type: 'ValueError', exc_message: ['no such price'] },
    });
  });

  it('send a task that we handle and retry', async () => {
    const queue = uniqueName('tasks');
    const failOnce = (_: unknown, { attempt }) => attempt === 1 && alwaysFails();
    const app = await startJobs({ queue, retry: { delaysMs: retryDelays(10) } }, failOnce);

    const id = await python.ask('delay', { queue, compression: 'gzip' });

    await app.reaches('handled', 1);
    expect(app.calls[1].payload.slice(0, 2)).toEqual([['ada'], { urgent: true }]);
    expect(app.calls[1].context.headers).toMatchObject({ task: 'mail.send', id });
  });

  it('get the result of a task that we answer', async () => {
    const queue = uniqueName('tasks');
    const { connection } = await startApp();
    await connection.respond({ queue }, ([[name]], { headers }) => ({
      task_id: headers.id,
      status: 'SUCCESS',
      result: `sent to ${name}`,
    }));

    expect(await python.ask('delay', { queue, wait: true })).toBe('sent to ada');
  });
});
