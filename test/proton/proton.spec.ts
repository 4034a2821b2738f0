import { Injectable } from '@nestjs/common';
import { AmqpRpc } from 'nestjs-amqp-kit';
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { freePort } from '../../scripts/broker/ports.mjs';
import { decode, encode, hex, SAMPLES } from '../amqp10/values.js';
import { startApp } from '../support/app.js';
import { alwaysFails, startJobs } from '../support/handlers.js';
import { python } from './python.js';

describe('Proton and our codec', () => {
  let proton: ReturnType<typeof python>;
  beforeAll(() => void (proton = python('retype.py')));

  it.each(SAMPLES)('agree on a %s (%#)', async (type, value, printed = undefined) => {
    const theirs = JSON.parse(await proton.ask(encode(value).toString('hex')));

    expect(theirs).toMatchObject({ type: type === 'boolean' ? 'bool' : type, ...(printed && { printed }) });
    expect(decode(hex(theirs.encoded))).toEqual(value);
  });
});

describe('the generic dialect, against a listener built on Proton', () => {
  let listener: ReturnType<typeof python>;
  let url: string;
  const root = () => ({ url, driver: amqp10(), mechanism: 'ANONYMOUS' as const });

  beforeAll(async () => {
    const port = await freePort();
    url = `amqp://127.0.0.1:${port}`;
    listener = python('listener.py', [String(port)]);
    await listener.nextLine();
  });

  it('carries a message of many frames with its properties', async () => {
    const jobs = await startJobs({ queue: 'jobs' }, undefined, root());
    const large = 'x'.repeat(100_000);
    const headers = { huge: 2n ** 60n, at: new Date(123), bytes: Buffer.of(0, 255), 'x-opt-tags': ['a'] };
    const properties = { type: 'job', correlationId: 'c', priority: 7, timestamp: new Date(5000), headers };

    await jobs.publisher.sendToQueue('jobs', large, properties);
    await jobs.reaches('handled', 1);

    expect(jobs.calls).toMatchObject([{ payload: large, context: { properties } }]);
  });

  it('retries in place, and then rejects', async () => {
    const jobs = await startJobs({ queue: 'failing', retry: { delaysMs: [1] } }, alwaysFails, root());

    await jobs.publisher.sendToQueue('failing', 1);

    expect(await listener.nextLine()).toBe('rejected');
    expect(jobs.calls).toHaveLength(2);
  });

  it('answers a request at a dynamic address', async () => {
    @Injectable()
    class Quotes {
      @AmqpRpc({ queue: 'quotes' })
      quote(n: number) {
        return n * 2;
      }
    }
    const { rpc } = await startApp(root(), { providers: [Quotes] });

    expect(await rpc.request('', 'quotes', 21)).toBe(42);
  });
});
