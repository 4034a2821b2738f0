import { catchError, defer, firstValueFrom, forkJoin, map, of, retry, timeout, TimeoutError } from 'rxjs';
import { freePort } from '../../scripts/broker/ports.mjs';
import { startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { OVER_AMQP10 } from '../support/driver.js';
import { useObserver } from '../support/observer.js';
import { until } from '../support/wait.js';

const outcomeOf = (publish: PromiseLike<unknown>) =>
  publish.then(
    () => 'confirmed',
    ({ code }) => code,
  );

describeBroker('AmqpPublisher', () => {
  const observer = useObserver();

  async function boot(options = {}, queueOptions = {}) {
    const [exchange, queue] = ['events', 'sink'].map(uniqueName);
    const topology = { queues: [{ name: queue, ...queueOptions }], bindings: [{ exchange, routingKey: 'key', queue }] };
    const { app, publisher, connection, logs } = await startApp({ topology, ...options });
    return { app, publisher, logs, exchange, queue, counts: () => connection.stats().publishes };
  }
  const offline = async (options = {}) =>
    (
      await boot({
        url: `amqp://127.0.0.1:${await freePort()}`,
        startup: { wait: false },
        shutdownTimeoutMs: 0,
        ...options,
      })
    ).publisher;

  describe('a Confirmation', () => {
    it('is sent once, whether no one or everyone listens, and tells a late subscriber', async () => {
      const { publisher, exchange, queue } = await boot();
      publisher.publish(exchange, 'key', 'unheard');
      const sent = publisher.publish(exchange, 'key', 'heard');
      const outcomes = await Promise.all([sent, sent, firstValueFrom(sent), firstValueFrom(sent)]);
      outcomes.push(await firstValueFrom(sent));
      expect(outcomes).toEqual(Array(5).fill({ exchange, routingKey: 'key', messageId: (await sent).messageId }));
      expect(await observer.waiting(queue)).toBe(2);
    });

    it('works with then, catch, finally, pipe and forkJoin', async () => {
      const { publisher, queue } = await boot();
      const [good, bad] = [() => publisher.sendToQueue(queue, 1), () => publisher.sendToQueue(`${queue}.no`, 1)];
      const ended = jest.fn();
      expect(
        await good()
          .then(({ routingKey }) => routingKey)
          .finally(ended),
      ).toBe(queue);
      expect(
        await bad()
          .finally(ended)
          .catch(({ code }) => code),
      ).toBe('UNROUTABLE');
      expect(ended).toHaveBeenCalledTimes(2);
      expect(
        await good()
          .pipe(timeout(20_000))
          .pipe(map(({ exchange }) => exchange)),
      ).toBe('');
      expect(await bad().pipe(catchError(({ code }) => of(code)))).toBe('UNROUTABLE');
      await expect(bad().pipe(timeout(20_000))).rejects.toMatchObject({ code: 'UNROUTABLE' });
      expect(await firstValueFrom(forkJoin([good(), good()]))).toHaveLength(2);
      await expect((await offline()).sendToQueue(queue, 1).pipe(timeout(1))).rejects.toBeInstanceOf(TimeoutError);
    });

    it("is sent again by RxJS's retry only inside defer", async () => {
      const { publisher, exchange, counts } = await boot();
      const publish = () => publisher.publish(exchange, 'unbound', 1);
      await outcomeOf(publish().pipe(retry(2)));
      expect(counts().failed).toEqual({ UNROUTABLE: 1 });
      await outcomeOf(firstValueFrom(defer(publish).pipe(retry(2))));
      expect(counts()).toEqual({ confirmed: 0, failed: { UNROUTABLE: 4 }, unobserved: 0 });
    });

    it('logs and counts each failure that no one observes', async () => {
      const { publisher, exchange, logs, counts } = await boot();
      const ignore = () => undefined;
      const careless = [
        ignore,
        (sent) => sent.subscribe(),
        (sent) => sent.subscribe({ next: ignore }),
        (sent) => sent.subscribe().unsubscribe(),
        (sent) => sent.then(ignore).then(ignore),
        (sent) => sent.finally(ignore),
        (sent) => sent.pipe(map(ignore)),
        (sent) => sent.pipe(map(ignore)).subscribe(ignore),
      ];
      publisher.publish(exchange, 'unbound', 1).subscribe({ error: ignore });
      publisher.publish(exchange, 'key', undefined).catch(ignore);
      publisher.publish(exchange, 'key', undefined);
      for (const use of careless) use(publisher.publish(exchange, 'unbound', 1));
      await until(() => counts().unobserved > careless.length, 'the reports');
      await publisher.publish(exchange, 'key', 1);
      expect(counts().unobserved).toBe(careless.length + 1);
      expect(logs.filter(({ message }) => message.includes('nothing awaited it'))).toHaveLength(careless.length + 1);
    });
  });

  describe('options', () => {
    it('fill in an id, a timestamp, a content type and persistence', async () => {
      const { publisher, queue } = await boot();
      const { messageId } = await publisher.sendToQueue(queue, { id: 1 });
      expect((await observer.take(queue)).properties).toMatchObject({
        messageId,
        timestamp: expect.any(Number),
        contentType: 'application/json',
        deliveryMode: 2,
      });
    });

    it('set every property, over defaults.publish', async () => {
      const { publisher, queue } = await boot({
        defaults: { publish: { appId: 'shop', type: 'old', headers: { a: 1, b: 1 } } },
      });
      const same = {
        contentType: 'text/plain',
        contentEncoding: 'utf-8',
        priority: 3,
        correlationId: 'c',
        replyTo: 'r',
        messageId: 'm',
        type: 'new',
      };
      const other = { persistent: false, expiration: 60_000, timestamp: new Date(5_000), headers: { b: 2 } };
      await publisher.sendToQueue(queue, 'text', { ...same, ...other });
      expect((await observer.take(queue)).properties).toEqual({
        ...same,
        appId: 'shop',
        // RabbitMQ converts a 1.0 message that isn't durable into one without a delivery mode, which means the same.
        deliveryMode: OVER_AMQP10 ? undefined : 1,
        expiration: '60000',
        timestamp: 5,
        headers: { a: 1, b: 2 },
      });
    });

    it('confirm an unroutable message with mandatory: false', async () => {
      const { publisher, exchange } = await boot();
      expect(await outcomeOf(publisher.publish(exchange, 'unbound', 1, { mandatory: false }))).toBe('confirmed');
    });
  });

  describe('failures', () => {
    it('end only their own publish, never synchronously, and keep the order of the rest', async () => {
      const { publisher, exchange, queue } = await boot({ limits: { maxOutboundBodyBytes: 100 } });
      const circular: any = {};
      circular.self = circular;
      const invalid = [
        [exchange, 'key', circular],
        [exchange, 'key', 1n],
        [exchange, 'key', 'é'.repeat(50)],
        [exchange, 'k'.repeat(256), 1],
        [undefined, 'key', 1],
        [exchange, Symbol(), 1],
        ...[
          { persistant: true },
          { priority: 256 },
          { expiration: 1.5 },
          { expiration: 400_000_000_000 },
          { timestamp: new Date(NaN) },
          { timeoutMs: 0 },
          { headers: { a: NaN } },
          { headers: { CC: 'one' } },
          // Over 1.0, headers need not fit a frame, but only the broker's largest message.
          { headers: { a: 'x'.repeat(OVER_AMQP10 ? 2 ** 24 : 200_000) } },
          { headers: circular },
        ].map((options) => [exchange, 'key', 1, options]),
      ];
      const outcomes = invalid.flatMap((args: any, index) => [
        outcomeOf(publisher.publish(...(args as [string, string, unknown]))),
        outcomeOf(publisher.publish(exchange, 'key', index)),
      ]);
      expect(await Promise.all(outcomes)).toEqual(invalid.flatMap(() => ['INVALID_MESSAGE', 'confirmed']));
      for (const index of invalid.keys()) expect(Number((await observer.take(queue)).content)).toBe(index);
    });

    it('fail only the culprit when the broker closes the channel', async () => {
      const { publisher, exchange } = await boot();
      const sent = [{}, {}, { userId: 'someone-else' }, {}].map((options) =>
        publisher.publish(exchange, 'key', 1, options),
      );
      expect(await Promise.all(sent.map(outcomeOf))).toEqual([
        'confirmed',
        'confirmed',
        'INVALID_MESSAGE',
        'confirmed',
      ]);
    });

    it('name a missing exchange, a missing binding, a forbidden exchange and a full queue', async () => {
      const { publisher, exchange } = await boot({}, { maxLength: 1, overflow: 'reject-publish' });
      const [missing, internal] = ['missing', 'internal'].map(uniqueName);
      await observer.channel.assertExchange(internal, 'topic', { internal: true });
      const sent = [
        [missing, 'key'],
        [exchange, 'unbound'],
        [internal, 'key'],
        [exchange, 'key'],
        [exchange, 'key'],
      ].map(([to, key]) => publisher.publish(to, key, 1));
      expect(await Promise.all(sent.map(outcomeOf))).toEqual([
        'NOT_FOUND',
        'UNROUTABLE',
        'ACCESS_REFUSED',
        'confirmed',
        'NACKED',
      ]);
      await expect(sent[0]).rejects.toThrow('topology.exchanges');
      expect(await observer.accepts((spare) => spare.checkExchange(missing))).toBe(false);
    });

    it('say NOT_SENT or BUFFER_FULL while there is no broker', async () => {
      const publisher = await offline({ publishBuffer: { maxMessages: 2 } });
      const abort = new AbortController();
      const sent = [{ timeoutMs: 20 }, { signal: abort.signal, timeoutMs: 600_000 }, {}].map((options) =>
        outcomeOf(publisher.sendToQueue('jobs', 1, options)),
      );
      abort.abort();
      expect(await Promise.all(sent)).toEqual(['NOT_SENT', 'NOT_SENT', 'BUFFER_FULL']);

      const impatient = await offline({ publishBuffer: { whenOffline: 'fail' } });
      expect(await outcomeOf(impatient.sendToQueue('jobs', 1, { timeoutMs: 600_000 }))).toBe('NOT_SENT');
    });

    it('say OUTCOME_UNKNOWN for a message that has left, and NOT_SENT after the close', async () => {
      const { app, publisher, queue } = await boot();
      await publisher.sendToQueue(queue, 1);
      const abort = new AbortController();
      const sent = publisher.sendToQueue(queue, 2, { signal: abort.signal });
      abort.abort();
      expect(await outcomeOf(sent)).toBe('OUTCOME_UNKNOWN');
      await app.close();
      expect(await outcomeOf(publisher.sendToQueue(queue, 3))).toBe('NOT_SENT');
    });
  });
});
