import { AmqpError, NonRetryableError } from 'nestjs-amqp-kit';
import { describeBroker, retryDelays, uniqueName } from '../support/broker.js';
import { alwaysFails, range, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

describeBroker('a handler that fails', () => {
  const witness = useWitness();
  const proxy = useProxy();
  const retry = { delaysMs: retryDelays(10, 20) };
  const attempts = ({ calls }) => calls.map(({ payload, context }) => [payload, context.attempt]);

  it('sees the original route on every attempt, alone among the bound queues, and then parks with the error', async () => {
    const [exchange, queue, other] = ['orders', 'jobs', 'other'].map(uniqueName);
    const jobs = await startJobs({ exchange, routingKey: 'order.{id}', queue, retry }, alwaysFails);
    await witness.channel.assertQueue(other);
    await witness.channel.bindQueue(other, exchange, '#');

    await witness.send(exchange, 'order.7', ['a']);
    await jobs.reaches('parked', 1);

    expect(jobs.calls.map(({ context: c }) => [c.attempt, c.exchange, c.routingKey, c.params.id])).toEqual(
      [1, 2, 3].map((attempt) => [attempt, exchange, 'order.7', '7']),
    );
    expect(jobs.counts()).toMatchObject({ handled: 0, retried: 2, parked: 1, inFlight: 0 });
    expect(await jobs.deadLetters.list(queue)).toMatchObject([
      { payload: 'a', attempts: 3, reason: 'failed', error: 'out of stock', handler: 'Jobs.run', exchange },
    ]);
    await jobs.app.close();
    expect([await witness.count(queue), await witness.count(other)]).toEqual([0, 1]);
  });

  it('leaves the wait to the broker, so the queue moves on and the retry outlives the process', async () => {
    const queue = uniqueName('jobs');
    const options = { queue, prefetch: 1, retry: { delaysMs: [60_000] } };
    const jobs = await startJobs(options, (payload) => payload === 'bad' && alwaysFails());

    await witness.send('', queue, ['bad', 'good']);
    await jobs.reaches('handled', 1);
    await jobs.app.close();

    await witness.holds(`${queue}.retry.60000`, 1);
    expect(await witness.count(queue)).toBe(0);
  });

  it('parks at once what no retry could help', async () => {
    const queue = uniqueName('jobs');
    const errors = {
      marked: new NonRetryableError('no such customer'),
      final: new AmqpError('UNROUTABLE', 'nobody listens'),
      passing: new AmqpError('NOT_SENT', 'offline'),
      filtered: new RangeError('too much'),
      odd: undefined,
    };
    const when = (error) => !(error instanceof RangeError);
    const jobs = await startJobs({ queue, retry: { ...retry, when } }, (name) => Promise.reject(errors[name]));

    await witness.send('', queue, Object.keys(errors));
    witness.channel.sendToQueue(queue, Buffer.from('{broken'), { contentType: 'application/json' });
    await jobs.reaches('parked', 6);

    const letters = await jobs.deadLetters.list(queue);
    expect(Object.fromEntries(letters.map((l) => [l.payload ?? l.body.toString(), [l.reason, l.attempts]]))).toEqual({
      marked: ['failed', 1],
      // `when` decides, also for an `AmqpError`.
      final: ['failed', 3],
      filtered: ['failed', 1],
      passing: ['failed', 3],
      odd: ['failed', 3],
      '{broken': ['undecodable', 1],
    });
  });

  it('retries, and says why, if retry.when is async', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue, retry: { ...retry, when: (error) => Promise.reject(error) } }, alwaysFails);

    await witness.send('', queue, ['a']);
    await jobs.reaches('parked', 1);

    expect(jobs.calls).toHaveLength(3);
    await jobs.logged('retry.when must be synchronous');
  });

  it('parks a flood of failures with a bounded number of calls and log lines', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue: { name: queue, type: 'quorum' }, retry }, alwaysFails);

    await witness.send('', queue, range(200));
    await jobs.reaches('parked', 200);

    expect(jobs.calls).toHaveLength(600);
    expect(jobs.logs.length).toBeLessThan(60);
    await witness.holds(`${queue}.dead`, 200);
  });

  it('keeps order by retrying in place, with no retry queue', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue, retry, orderBy: () => 'all' }, (payload) => payload === 'a' && alwaysFails());

    await witness.send('', queue, ['a', 'b']);
    await jobs.reaches('handled', 1);
    await jobs.reaches('parked', 1);

    expect(attempts(jobs).join(' ')).toBe('a,1 a,2 a,3 b,1');
    expect(await witness.exists(`${queue}.retry.10`)).toBe(false);
  });

  it(`rejects to the queue's own dead-letter exchange with the original key, given deadLetter: 'broker'`, async () => {
    const [exchange, queue, graveyard] = ['orders', 'jobs', 'graveyard'].map(uniqueName);
    await witness.channel.assertExchange(graveyard, 'direct');
    await witness.channel.assertQueue(graveyard);
    await witness.channel.bindQueue(graveyard, graveyard, 'order.7');
    const options = { exchange, queue: { name: queue, deadLetterExchange: graveyard }, retry, deadLetter: 'broker' };
    const jobs = await startJobs(options, alwaysFails);

    await witness.send(exchange, 'order.7', ['a']);

    expect((await witness.take(graveyard)).content.toString()).toBe('"a"');
    expect(jobs.calls).toHaveLength(3);
    expect(await witness.exists(`${queue}.dead`)).toBe(false);
  });

  it.each([
    ['deadLetter: false', () => ({ queue: uniqueName('jobs'), deadLetter: false })],
    ['a temporary queue', () => ({ queue: { temporary: true } })],
    ['an expiring queue', () => ({ queue: { name: uniqueName('jobs'), expiresMs: 60_000 } })],
  ])('retries, logs and discards with %s', async (_, options) => {
    const jobs = await startJobs({ ...options(), retry }, alwaysFails);
    const { queue } = jobs.counts();

    await witness.send('', queue, ['a']);
    await jobs.reaches('discarded', 1);

    expect(jobs.calls).toHaveLength(3);
    await jobs.logged('out of stock. Discarding it');
    expect(await witness.exists(`${queue}.dead`)).toBe(false);
  });

  it('lets the handler settle by itself, and the first settlement wins', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue, retry, ack: 'manual' }, (_, context) => {
      if (context.attempt === 1) context.retry();
      else context.deadLetter(new Error('hopeless'));
      context.ack();
    });

    await witness.send('', queue, ['a']);
    await jobs.reaches('parked', 1);

    expect(await jobs.deadLetters.list(queue)).toMatchObject([{ attempts: 2, error: 'hopeless' }]);
    expect(jobs.counts()).toMatchObject({ handled: 0, retried: 1 });
  });

  it('holds the original while the dead queue refuses the copy, and parks it once there is room', async () => {
    const queue = uniqueName('jobs');
    await witness.channel.assertQueue(`${queue}.dead`, { maxLength: 1, overflow: 'reject-publish' });
    await witness.send('', `${queue}.dead`, ['old']);
    const first = await startJobs({ queue, retry: false }, alwaysFails, { shutdownTimeoutMs: 50 });
    await witness.send('', queue, ['a']);
    await first.logged('stays unacked');
    await first.app.close();
    await witness.holds(queue, 1);

    const second = await startJobs({ queue, retry: false }, alwaysFails);
    await second.logged('stays unacked');
    await witness.take(`${queue}.dead`);

    expect((await witness.take(`${queue}.dead`)).content.toString()).toBe('"a"');
    expect(second.calls).toHaveLength(1);
  });

  it('keeps a message whose copy is cut off on the way', async () => {
    const queue = uniqueName('jobs');
    const cutOnce = jest.fn().mockImplementationOnce(() => proxy().cutAfter(100, 'toBroker'));
    const jobs = await startJobs({ queue, retry: false }, () => (cutOnce(), alwaysFails()), { url: proxy().url });

    await witness.send('', queue, ['a']);

    expect((await witness.take(`${queue}.dead`)).content.toString()).toBe('"a"');
    expect(jobs.connection.stats().reconnects).toBeGreaterThan(0);
  });

  it('parks a message that keeps coming back unsettled, and runs the one prefetched with it', async () => {
    const queue = uniqueName('jobs');
    const options = { queue: { name: queue, type: 'quorum' }, maxRedeliveries: 4, concurrency: 1 };
    const crash = (payload, { signal }) => {
      if (payload !== 'killer') return;
      proxy().cut();
      return new Promise((resolve) => signal.addEventListener('abort', resolve));
    };
    const jobs = await startJobs(options, crash, { url: proxy().url });

    await witness.send('', queue, ['killer', 'neighbour']);
    await jobs.reaches('parked', 1);
    await until(() => jobs.calls.some(({ payload }) => payload === 'neighbour'), 'the neighbour');

    expect(await jobs.deadLetters.list(queue)).toMatchObject([{ payload: 'killer', reason: 'redelivered' }]);
    expect(jobs.calls.filter(({ payload }) => payload === 'killer')).toHaveLength(5);
  });

  it('lets the message behind a killer leave before both reach the limit, where another replica would park it', async () => {
    const queue = uniqueName('jobs');
    await witness.channel.assertQueue(queue, { arguments: { 'x-queue-type': 'quorum' } });
    await witness.send('', queue, ['killer', 'neighbour']);
    const ran = [];
    const crash = (payload, { signal }) => {
      ran.push(payload);
      const kills = ran.filter((name) => name === 'killer').length;
      // The first three deliveries run side by side, and die together.
      if (payload === 'neighbour' && kills > 3) return void ran.push('neighbour left');
      if (payload === 'killer') proxy().cut();
      return new Promise((resolve) => signal.addEventListener('abort', resolve));
    };
    const options = { queue: { name: queue, type: 'quorum' }, maxRedeliveries: 6, prefetch: 2 };
    const jobs = await startJobs(options, crash, { url: proxy().url });

    await jobs.reaches('parked', 1);
    await until(() => ran.includes('neighbour left'), 'the neighbour');

    expect(ran.indexOf('neighbour left')).toBeLessThan(ran.lastIndexOf('killer'));
    expect(await jobs.deadLetters.list(queue)).toMatchObject([{ payload: 'killer', reason: 'redelivered' }]);
  });
});
