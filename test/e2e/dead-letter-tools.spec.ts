import { gzipSync } from 'node:zlib';
import { startApp } from '../support/app.js';
import { describeBroker, retryDelays, uniqueName } from '../support/broker.js';
import { range, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useWitness } from '../support/witness.js';

const payloads = (letters) => letters.map(({ payload }) => payload);

describeBroker('working through parked messages', () => {
  const witness = useWitness();

  /** Parks each payload with itself as the error. The handler works once `fix` has been called. */
  async function parked(errors: unknown[], options = {}) {
    const queue = uniqueName('jobs');
    let broken = true;
    const jobs = await startJobs({ queue, retry: false, concurrency: 1, prefetch: 1 }, (payload) => {
      if (broken) throw new Error(String(payload));
    });
    await witness.send('', queue, errors, options);
    await jobs.reaches('parked', errors.length);
    return { ...jobs, queue, fix: () => void (broken = false) };
  }

  it('groups errors that differ only in ids and numbers, and selects a group', async () => {
    const orders = ['7', '1042', 'c0a8-77f1'].map((id) => `Order ${id} got HTTP 503`);
    const { deadLetters, queue } = await parked(['No stock', ...orders]);

    const groups = await deadLetters.summary(queue);

    const letters = await deadLetters.list(queue);
    const common = { id: expect.any(String), reason: 'failed', handler: 'Jobs.run' };
    const between = (first, last) => ({ firstFailedAt: letters[first].failedAt, lastFailedAt: letters[last].failedAt });
    expect(groups).toEqual([
      { ...common, error: 'Order * got HTTP 503', count: 3, ...between(1, 3) },
      { ...common, error: 'No stock', count: 1, ...between(0, 0) },
    ]);
    expect(payloads(await deadLetters.list(queue, { filter: { group: groups[0].id } }))).toEqual(orders);
    expect(await deadLetters.summary(queue, { limit: 2, filter: { error: '503' } })).toMatchObject([{ count: 2 }]);
    expect(await deadLetters.purge(queue, { filter: { group: groups[0].id } })).toBe(3);
    expect(await deadLetters.summary(queue)).toEqual([groups[1]]);
  });

  it('selects single messages by their fingerprints, also without ids', async () => {
    const { deadLetters, queue } = await parked(range(4), { headers: { unsorted: 1, headers: 2 } });
    const [a, b, , d] = (await deadLetters.list(queue)).map(({ fingerprint }) => fingerprint!);

    expect(await deadLetters.purge(queue, { filter: { fingerprint: [] } })).toBe(0);
    expect(payloads(await deadLetters.list(queue, { filter: { fingerprint: b } }))).toEqual([1]);
    expect(await deadLetters.purge(queue, { filter: { fingerprint: [a, d] } })).toBe(2);

    expect(payloads(await deadLetters.list(queue))).toEqual([1, 2]);
  });

  it('purges nothing for a group or a fingerprint that is undefined', async () => {
    const { deadLetters, queue } = await parked(range(2));

    for (const key of ['group', 'fingerprint']) {
      await expect(deadLetters.purge(queue, { filter: { [key]: undefined } })).rejects.toMatchObject({
        code: 'CONFIG_INVALID',
        message: expect.stringContaining(`filter.${key} is undefined`),
      });
    }

    expect(await deadLetters.purge(queue, { filter: { messageId: undefined } })).toBe(2);
  });

  it('edits payloads and headers on their way back', async () => {
    const bystander = uniqueName('bystander');
    await witness.channel.assertQueue(bystander);
    const jobs = await parked([1, 2, 3], { headers: { tenant: 'a', stale: true }, messageId: 'm' });
    jobs.fix();

    const edit = async ({ payload, headers }) => {
      if (payload === 1) return { payload: { amount: 10 } };
      if (payload === 2) return { headers: { ...headers, tenant: 'b', stale: undefined, CC: [bystander] } };
    };
    expect(await jobs.deadLetters.replay(jobs.queue, { edit })).toBe(3);
    await jobs.reaches('handled', 3);

    const seen = jobs.calls.slice(3).map(({ payload, context: { headers, attempt, properties } }) => {
      return [payload, headers.tenant, headers.stale, headers['amqp-kit-error'], attempt, properties.messageId];
    });
    expect(seen).toEqual([
      [{ amount: 10 }, 'a', true, undefined, 1, 'm'],
      [2, 'b', undefined, undefined, 1, 'm'],
      [3, 'a', true, undefined, 1, 'm'],
    ]);
    expect(await witness.count(bystander)).toBe(0);
  });

  it.each([
    ['compressed', gzipSync('"é"'), { contentType: 'application/json', contentEncoding: 'gzip' }],
    ['in another charset', Buffer.from('é', 'latin1'), { contentType: 'text/plain; charset=iso-8859-1' }],
  ])('edits a body that was %s', async (_, body, properties) => {
    const jobs = await parked([]);
    witness.channel.sendToQueue(jobs.queue, body, properties);
    await jobs.reaches('parked', 1);
    jobs.fix();

    await jobs.deadLetters.replay(jobs.queue, { edit: ({ payload }) => ({ payload: `${payload}€` }) });
    await jobs.reaches('handled', 1);

    expect(jobs.calls[1].payload).toBe('é€');
  });

  it.each([
    ['throws', () => JSON.parse('{'), /JSON/],
    ['returns the bare payload', () => ({ amount: 1 }), /edit must return .*amount is not an option/],
    ['gives a payload that JSON lacks', () => ({ payload: 1n }), /can't be encoded/],
    ['gives a header that AMQP lacks', () => ({ headers: { bad: Symbol() } }), /bad/],
  ])('leaves the message parked if the edit %s', async (_, wrong, message) => {
    const { deadLetters, queue, fix, reaches } = await parked([0, 1]);
    fix();

    const edit = ({ payload }) => (payload === 1 ? wrong() : undefined);
    await expect(deadLetters.replay(queue, { edit })).rejects.toThrow(message);

    await reaches('handled', 1);
    expect(payloads(await deadLetters.list(queue))).toEqual([1]);
  });

  it('replays no faster than its rate, and reports its progress', async () => {
    const { deadLetters, queue, fix } = await parked(range(11));
    fix();
    const reports = [];
    const startedAt = performance.now();

    await deadLetters.replay(queue, { ratePerSecond: 25, onProgress: (progress) => void reports.push(progress) });

    expect(performance.now() - startedAt).toBeGreaterThanOrEqual(400);
    expect(reports[0]).toMatchObject({ read: 1, total: 11 });
    expect(reports.at(-1)).toEqual({ read: 11, total: 11, count: 11 });
    expect(reports.length).toBeGreaterThan(2);
  });

  it('stops at its signal, also between two slow turns, and gives the count so far', async () => {
    const { deadLetters, queue, fix, reaches } = await parked(range(5));
    fix();
    const stop = new AbortController();

    const replaying = deadLetters.replay(queue, { ratePerSecond: 0.01, signal: stop.signal });
    await reaches('handled', 1);
    stop.abort();

    expect(await replaying).toBe(1);
    expect(await deadLetters.purge(queue, { signal: stop.signal })).toBe(0);
    expect(payloads(await deadLetters.list(queue))).toEqual([1, 2, 3, 4]);
  });

  it('refuses options that make no sense', async () => {
    const { deadLetters } = await startApp();

    for (const options of [{ ratePerSecond: 0 }, { ratePerSecond: NaN }, { signal: {} }, { edit: {} }]) {
      await expect(deadLetters.replay('jobs', options)).rejects.toMatchObject({ code: 'CONFIG_INVALID' });
    }
    await expect(deadLetters.purge('jobs', { ratePerSecond: 1 })).rejects.toThrow('is not an option');
  });

  it('counts what is ready, retrying and parked, without taking any', async () => {
    const queue = uniqueName('jobs');
    const retry = { delaysMs: retryDelays(600_000), when: ({ message }) => message === 'again' };
    const { connection, reaches } = await startJobs({ queue, retry }, (payload) => Promise.reject(new Error(payload)));
    await witness.send('', queue, ['again', 'again', 'never']);
    await Promise.all([reaches('retried', 2), reaches('parked', 1)]);
    expect(await connection.depth(queue)).toEqual({ ready: 0, consumers: 1, retrying: 2, parked: 1 });

    await connection.subscription('Jobs.run').pause();
    await witness.send('', queue, range(4));

    await until(async () => (await connection.depth(queue)).consumers === 0, 'the pause');
    expect(await connection.depth(queue)).toEqual({ ready: 4, consumers: 0, retrying: 2, parked: 1 });
    await expect(connection.depth(uniqueName('missing'))).rejects.toMatchObject({ code: 'NOT_FOUND' });
  });
});
