import { itOver091 } from '../support/app.js';
import { brokerUrl, describeBroker, retryDelays, uniqueName } from '../support/broker.js';
import { OVER_AMQP10 } from '../support/driver.js';
import { alwaysFails, startJobs } from '../support/handlers.js';
import { shortString, useWitness } from '../support/witness.js';

const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex');
const sized = (bytes: Buffer) => Buffer.concat([hex(bytes.length.toString(16).padStart(8, '0')), bytes]);

describeBroker('the copies of a failed message', () => {
  const witness = useWitness();
  const retry = { delaysMs: retryDelays(10) };

  // RabbitMQ's conversion to 1.0 drops the tables and arrays, changes other types, and crashes on the decimal.
  itOver091('keep the body, every property and every header type through a retry, parking and a replay', async () => {
    const [exchange, queue] = ['orders', 'jobs'].map(uniqueName);
    const values = {
      b: 'ff',
      B: 'ff',
      s: '0080',
      u: 'ffff',
      I: '0000000c',
      i: 'ffffffff',
      l: '000000000000000c',
      f: '3dcccccd',
      d: '4000000000000000',
      D: '02 00003039',
      T: '0000000065000000',
      t: '01',
      V: '',
      S: '00000002 fffe',
      x: '00000002 6869',
      A: '00000005 6201 730002',
      F: '0000000b 016e 6c 7fffffffffffffff',
    };
    const headers = Object.entries(values).map(([type, value]) =>
      Buffer.concat([shortString(`as-${type}`), Buffer.from(type), hex(value)]),
    );
    const before = Buffer.concat([hex('fee8'), shortString('image/png'), shortString('identity')]);
    const after = Buffer.concat([
      hex('02 03 03ff00fe'),
      ...['answers', 'id-1'].map(shortString),
      hex('0000000065000001'),
      ...['kind', 'app'].map(shortString),
    ]);
    const body = hex('00 ff ce 80 0a');
    const jobs = await startJobs({ exchange, queue, retry }, alwaysFails);

    const properties = Buffer.concat([before, sized(Buffer.concat(headers)), after]);
    await witness.sendRaw(exchange, 'order.7', { properties, body });
    await jobs.reaches('parked', 1);
    expect(await jobs.deadLetters.replay(queue)).toBe(1);
    await jobs.reaches('parked', 2);

    const parked = await witness.takeRaw(`${queue}.dead`);
    expect(parked.body).toEqual(body);
    expect(parked.properties.subarray(0, before.length)).toEqual(before);
    expect(parked.properties.subarray(-after.length)).toEqual(after);
    for (const header of headers) expect(parked.properties.toString('hex')).toContain(header.toString('hex'));
  });

  it('leave behind what would misroute, expire or refuse them', async () => {
    const [exchange, queue, bystander] = ['orders', 'jobs', 'bystander'].map(uniqueName);
    await witness.channel.assertQueue(bystander);
    const jobs = await startJobs({ exchange, queue, retry }, alwaysFails);
    const userId = decodeURIComponent(new URL(brokerUrl).username) || 'guest';
    const headers = {
      'x-death': [{ queue: `${queue}.retry.10`, reason: 'expired', count: 9, exchange: '', 'routing-keys': [queue] }],
      'x-delivery-count': 19,
      'amqp-kit-attempt': 99,
      'amqp-kit-routing-key': 'forged',
      kept: 'yes',
    };

    await witness.send(exchange, 'order.7', ['a'], { CC: bystander, expiration: '60000', userId, headers });
    await jobs.reaches('parked', 1);

    const { properties } = await witness.take(`${queue}.dead`);
    expect(jobs.calls.map(({ context }) => context.attempt)).toEqual([1, 2]);
    expect(properties).toMatchObject({ expiration: undefined, userId: undefined });
    expect(properties.headers).toMatchObject({
      kept: 'yes',
      'amqp-kit-user-id': userId,
      'amqp-kit-routing-key': 'order.7',
    });
    expect(Object.keys(properties.headers).filter((name) => /death|CC/.test(name))).toEqual([]);
    expect(await witness.count(bystander)).toBe(0);
  });

  it('are not changed by what the handler does to its payload and headers', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue, retry: false }, (payload, context) => {
      payload.id = context.headers.tenant = 'changed';
      alwaysFails();
    });

    await witness.send('', queue, [{ id: 1 }], { headers: { tenant: 'a' } });
    await jobs.reaches('parked', 1);

    expect(await jobs.deadLetters.list(queue)).toMatchObject([{ payload: { id: 1 }, headers: { tenant: 'a' } }]);
  });

  // Over 1.0, headers need not fit a frame.
  itOver091.each([
    ['cut the error to fit', 800, { reason: 'failed', error: 'é'.repeat(100), routingKey: 'order.7' }],
    ['keep only the route where no record fits', 160, { reason: undefined, routingKey: 'order.7', attempts: 2 }],
    ['add nothing where nothing fits', 0, { reason: undefined, exchange: '', attempts: 0 }],
  ])('%s, for headers that nearly fill a frame', async (_, roomBytes, expected) => {
    const [exchange, queue] = ['orders', 'jobs'].map(uniqueName);
    const frameMax = 8192;
    // The frame's own 8 bytes, the content header's 14, and the table's 13 around this value.
    const big = 'x'.repeat(frameMax - 35 - roomBytes);
    const fail = () => Promise.reject(new Error('é'.repeat(5000)));
    const jobs = await startJobs({ exchange, queue, retry }, fail, { frameMax });

    await witness.send(exchange, 'order.7', ['a'], { headers: { big } });
    await jobs.reaches('parked', 1);
    expect(await jobs.deadLetters.list(queue)).toMatchObject([{ payload: 'a', headers: { big }, ...expected }]);
    await jobs.deadLetters.replay(queue);
    await jobs.reaches('parked', 2);

    expect(jobs.calls.map(({ context }) => context.attempt)).toEqual([1, 2, 1, 2]);
  });

  it('hold the whole of a body over the inbound limit, which no handler sees', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue, prefetch: 1 }, undefined, { limits: { maxInboundBodyBytes: 1024 } });
    const large = 'x'.repeat(200_000);

    await witness.send('', queue, [large, 'small']);
    await jobs.reaches('handled', 1);
    await jobs.deadLetters.replay(queue);
    await jobs.reaches('parked', 2);

    const { content, properties } = await witness.take(`${queue}.dead`);
    expect(JSON.parse(content)).toBe(large);
    expect(properties.headers['amqp-kit-error']).toContain('limits.maxInboundBodyBytes');
    expect(jobs.calls.map(({ payload }) => payload)).toEqual(['small']);
  });

  it('hold the whole of headers over a lowered limit, which no handler sees', async () => {
    const queue = uniqueName('jobs');
    const options = { limits: { maxHeaderBytes: 1024 } };
    const jobs = await startJobs({ queue: { name: queue, type: 'quorum' } }, undefined, options);
    const big = 'x'.repeat(2000);

    await witness.send('', queue, ['big'], { headers: { big } });
    await witness.send('', queue, ['small']);
    await jobs.reaches('parked', 1);
    await jobs.reaches('handled', 1);

    const { headers } = (await witness.take(`${queue}.dead`)).properties;
    expect(String(headers.big)).toBe(big);
    expect(headers['amqp-kit-error']).toContain('limits.maxHeaderBytes');
    expect(jobs.calls).toMatchObject([{ payload: 'small', context: { redelivered: false } }]);
  });

  // Over 1.0, headers need not fit a frame.
  itOver091(
    'are given up if they can never fit a frame, and the original is held without holding up the shutdown',
    async () => {
      const queue = uniqueName('jobs');
      const jobs = await startJobs({ queue, retry }, (payload) => payload === 'big' && alwaysFails(), {
        frameMax: 8192,
      });

      await witness.send('', queue, ['big'], { headers: { big: 'x'.repeat(9000) } });
      await jobs.logged(`can't park a message, so it stays unacked`);
      await witness.send('', queue, ['small']);
      await jobs.reaches('handled', 1);
      await jobs.app.close();

      expect(jobs.logs.filter(({ message }) => message.includes('shutdownTimeoutMs'))).toEqual([]);
      expect((await witness.take(queue)).content.toString()).toBe('"big"');
    },
  );

  it('carry unreadable headers as bytes', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue }, undefined, { limits: { maxNesting: 4 } });

    // RabbitMQ's conversion to 1.0 keeps a table only under a name that starts with `x-`.
    await witness.send('', queue, ['a'], {
      headers: { [OVER_AMQP10 ? 'x-a' : 'a']: { b: { c: { d: { e: 'deep down' } } } } },
    });
    await jobs.reaches('parked', 1);

    const [letter] = await jobs.deadLetters.list(queue);
    expect(letter).toMatchObject({ payload: 'a', reason: 'undecodable' });
    expect(String(letter.headers['amqp-kit-unreadable-headers'])).toContain('deep down');
  });
});
