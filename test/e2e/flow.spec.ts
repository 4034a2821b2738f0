import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { OVER_AMQP10 } from '../support/driver.js';
import { latch, range } from '../support/handlers.js';
import { handlers, inbox } from '../support/inbox.js';
import { useObserver } from '../support/observer.js';
import { until } from '../support/wait.js';

const QUICK_RETRY = { delaysMs: [1], inPlace: true };

describeBroker('the flow of messages through a handler', () => {
  const observer = useObserver();

  async function consume(options, run, moduleOptions = {}) {
    const queue = uniqueName('flow');
    const app = await startApp(
      { ...NO_RETRIES, ...moduleOptions },
      { providers: [handlers({ on: [{ ...options, queue }, run] })] },
    );
    const stats = () => app.connection.stats().subscriptions['Handlers.on'];
    return {
      queue,
      stats,
      close: () => app.app.close(),
      send: (payloads: unknown[], optionsOf = (_: any) => ({})) =>
        Promise.all(payloads.map((payload) => app.publisher.sendToQueue(queue, payload, optionsOf(payload)))),
      handled: (count: number) => until(() => stats().handled === count, `${count} acks`),
      parked: async () => JSON.parse((await observer.take(`${queue}.dead`)).content.toString()),
    };
  }

  it.each([
    ['32 by default', {}, {}, 32, 32],
    ['defaults.prefetch', {}, { defaults: { retry: false, prefetch: 4 } }, 4, 4],
    ['its own prefetch', { prefetch: 3 }, { defaults: { retry: false, prefetch: 4 } }, 3, 3],
    ['its concurrency within its prefetch', { prefetch: 6, concurrency: 2 }, {}, 6, 2],
    ['two batches', { batch: { size: 5, waitMs: 20_000 } }, {}, 10, 10],
  ])('holds and runs %s', async (_, options, moduleOptions, held, running) => {
    const finish = latch();
    const { queue, send, stats, handled } = await consume(options, () => finish.opened, moduleOptions);
    await send(range(40));
    await until(
      async () => (await observer.waiting(queue)) <= 40 - held && stats().inFlight >= running,
      'the prefetch',
    );
    expect([await observer.waiting(queue), stats().inFlight]).toEqual([40 - held, running]);
    finish.open();
    await handled(40);
  });

  it('runs one key in order, also across a retry, while other keys pass it', async () => {
    const got = inbox();
    const finish = latch();
    const { send } = await consume(
      { orderBy: (context) => context.headers.key, concurrency: 2, retry: { delaysMs: [1] } },
      async (payload, context) => {
        if (payload === 'a1') await finish.opened;
        if (payload === 'a2' && context.attempt === 1) throw new Error('once');
        got.add(payload);
      },
    );
    await send(['a1', 'a2', 'a3', 'b1', 'b2'], (payload) => ({ headers: { key: payload[0] } }));
    expect(await got.received(2)).toEqual(['b1', 'b2']);
    finish.open();
    expect(await got.received(5)).toEqual(['b1', 'b2', 'a1', 'a2', 'a3']);
  });

  it.each([
    ['throws', () => JSON.parse('')],
    ['is asynchronous, and so would order nothing', async () => 'key'],
  ])('parks a message whose orderBy %s', async (_, orderBy) => {
    const { send, parked } = await consume({ orderBy }, () => undefined);
    await send([1]);
    expect(await parked()).toBe(1);
  });

  it('passes the consumer priority and exclusivity on', async () => {
    const got = inbox();
    const { queue, send } = await consume({ priority: 5 }, got.add);
    const { consumerTag } = await observer.channel.consume(queue, () => got.add('stolen'), { noAck: true });
    for (const payload of range(4)) await send([payload]);
    expect(await got.received(4)).toEqual(range(4));
    await observer.channel.cancel(consumerTag);

    const opening = consume({ exclusive: true }, got.add);
    // AMQP 1.0 has no exclusive consumers.
    if (OVER_AMQP10) return expect(opening).rejects.toMatchObject({ code: 'UNSUPPORTED' });
    const exclusive = await opening;
    expect(await observer.accepts((spare) => spare.consume(exclusive.queue, () => undefined))).toBe(false);
  });

  describe('settling', () => {
    it('leaves a manual message unsettled until the handler says so, whatever it returns', async () => {
      const got = inbox();
      const { queue, send, stats, handled } = await consume({ ack: 'manual', prefetch: 1 }, (_, context) =>
        got.items.push(context),
      );
      await send([1, 2]);
      await got.received(1);
      expect([await observer.waiting(queue), stats().handled]).toEqual([1, 0]);
      got.items[0].ack();
      (await got.received(2))[1].ack();
      await handled(2);
    });

    it('fails a manual message whose handler throws', async () => {
      const { send, parked } = await consume({ ack: 'manual' }, () => Promise.reject(new Error('no')));
      await send([1]);
      expect(await parked()).toBe(1);
    });

    it('lets the first settlement win', async () => {
      const steps = {
        twice: (context) => [context.ack(), context.ack(), context.deadLetter()],
        thrown: (context) => [context.ack(), JSON.parse('')],
        parked: (context) => [context.deadLetter(), context.ack(), context.retry()],
        last: () => undefined,
      };
      const { queue, send, stats, handled, parked, close } = await consume({ prefetch: 1 }, (step, context) =>
        steps[step](context),
      );
      await send(Object.keys(steps));
      await handled(3);
      expect(stats()).toMatchObject({ parked: 1, retried: 0, state: 'consuming' });
      expect(await parked()).toBe('parked');
      await close();
      expect([await observer.waiting(queue), await observer.waiting(`${queue}.dead`)]).toEqual([0, 0]);
    });
  });

  describe('batches', () => {
    it('fill up to their size, with a context for each payload', async () => {
      const got = inbox();
      const { send, handled } = await consume({ batch: { size: 3, waitMs: 60_000 } }, (payloads, contexts) =>
        got.add([payloads, contexts.map(({ body }) => Number(body))]),
      );
      await send(range(6));
      await handled(6);
      expect(got.items).toEqual([Array(2).fill([0, 1, 2]), Array(2).fill([3, 4, 5])]);
    });

    it('go unfilled once the wait is over', async () => {
      const got = inbox();
      const { send } = await consume({ batch: { size: 100, waitMs: 10 } }, got.add);
      await send([1]);
      expect(await got.received(1)).toEqual([[1]]);
    });

    it.each([
      ['with retries', QUICK_RETRY],
      ['without retries', false],
    ])('run each unsettled item alone after a throw, %s', async (_, retry) => {
      const got = inbox();
      const { send, handled, parked } = await consume(
        { batch: { size: 4, waitMs: 60_000 }, retry },
        (payloads, contexts) => {
          got.add(payloads);
          if (payloads[0] === 'acked') contexts[0].ack();
          if (payloads.includes('bad')) throw new Error('no');
        },
      );
      await send(['acked', 'good', 'bad', 'fine']);
      await handled(3);
      expect(await parked()).toBe('bad');
      expect(got.items).toEqual([['acked', 'good', 'bad', 'fine'], ['good'], ['bad'], ['fine']]);
    });

    it('leave out an undecodable item', async () => {
      const got = inbox();
      const { queue, send } = await consume({ batch: { size: 2, waitMs: 60_000 } }, got.add);
      await send([Buffer.from('{'), 1], () => ({ contentType: 'application/json' }));
      expect(await got.received(1)).toEqual([[1]]);
      expect((await observer.take(`${queue}.dead`)).content.toString()).toBe('{');
    });
  });
});
