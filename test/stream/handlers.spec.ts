import { Injectable } from '@nestjs/common';
import { AmqpRpc, AmqpSubscribe } from 'nestjs-amqp-kit';
import { amqpError, numbered } from '../conformance/scene.js';
import { startApp } from '../support/app.js';
import { cleanedUp, uniqueName } from '../support/broker.js';
import { describeStreams, streamUrl } from '../support/streams.js';
import { until } from '../support/wait.js';
import { connect, newStream, proxyTo, streamOptions, write } from './scene.js';

describeStreams('a handler over the stream protocol', () => {
  it('resumes in the middle of a chunk after a reconnect, just past what it finished', async () => {
    const admin = await connect();
    const name = await newStream(admin);
    await write(admin, name, numbered(10));
    const proxy = await proxyTo(streamUrl);
    const { connection } = await startApp(streamOptions(proxy.url));
    const seen: number[] = [];

    await connection.subscribe<number>({ queue: { name, type: 'stream' }, stream: { from: 0 } }, (n, { signal }) => {
      if (seen.push(n) === 7) return new Promise((_, reject) => signal.addEventListener('abort', reject));
    });
    await until(() => seen.length === 7, 'the handler to stall');
    proxy.cut();

    await until(() => seen.at(-1) === 9, 'the last message');
    expect(seen).toEqual([0, 1, 2, 3, 4, 5, 6, 6, 7, 8, 9]);
  });

  it("reads a super stream through a filter, and goes on from the broker's offsets after a restart", async () => {
    const name = uniqueName('super');
    for (const index of numbered(3)) cleanedUp(`${name}-${index}`);
    const seen: number[] = [];
    @Injectable()
    class Reader {
      @AmqpSubscribe({
        queue: { name, type: 'stream', partitions: 3 },
        stream: { from: 'first', offsets: 'broker', consumer: 'reader', singleActive: true, filter: 'even' },
      })
      read(n: number) {
        seen.push(n);
      }
    }
    const all = numbered(40).map(Number);

    for (const end of [20, 40]) {
      const { app, publisher } = await startApp(streamOptions(), { providers: [Reader] });
      const send = (n: number) =>
        publisher.sendToQueue(name, n, { filterValue: n % 2 ? 'odd' : 'even', partitionKey: `${n}` });
      await Promise.all(all.slice(end - 20, end).map(send));
      await until(() => new Set(seen).size >= end / 2, 'the even numbers');
      await app.close();
    }

    expect(seen.sort((a, b) => a - b)).toEqual(all.filter((n) => n % 2 === 0));
  });

  it.each([
    ['a queue', () => AmqpSubscribe({ queue: uniqueName('queue') })],
    [
      'an exchange',
      () => AmqpSubscribe({ exchange: uniqueName('exchange'), queue: { name: uniqueName('stream'), type: 'stream' } }),
    ],
    ['RPC', () => AmqpRpc({ queue: uniqueName('queue') })],
  ])('fails the boot with UNSUPPORTED when it needs %s', async (_what, decorator) => {
    @Injectable()
    class Handler {
      @decorator()
      handle() {}
    }

    await expect(startApp(streamOptions(), { providers: [Handler] })).rejects.toEqual(amqpError('UNSUPPORTED'));
  });
});
