import { NO_RETRIES, startApp } from '../support/app.js';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { OVER_AMQP10 } from '../support/driver.js';
import { FaultProxy } from '../support/fault-proxy.js';
import { latch } from '../support/handlers.js';
import { handlers, inbox, isUnroutable } from '../support/inbox.js';
import { useObserver } from '../support/observer.js';
import { until } from '../support/wait.js';

describeBroker('subscriptions at run time', () => {
  const observer = useObserver();

  it('subscribes, and after a cancel leaves a durable queue bound', async () => {
    const [exchange, queue] = ['events', 'late'].map(uniqueName);
    const got = inbox();
    const { connection, publisher } = await startApp(NO_RETRIES);
    const subscription = await connection.subscribe({ exchange, routingKey: 'a.{id}', queue }, (_, { params }) =>
      got.add(params),
    );
    expect(subscription).toMatchObject({ queue, state: 'consuming' });
    await publisher.publish(exchange, 'a.7', 1);
    expect(await got.received(1)).toEqual([{ id: '7' }]);

    await subscription.cancel();
    await subscription.cancel();
    await publisher.publish(exchange, 'a.8', 2);
    expect([subscription.state, await observer.waiting(queue), await observer.consumers(queue)]).toEqual([
      'stopped',
      1,
      0,
    ]);
    expect(() => connection.subscription(subscription.name)).toThrow('No subscription is named');
  });

  it('deletes a temporary queue with its subscription', async () => {
    const exchange = uniqueName('events');
    const { connection, publisher } = await startApp();
    await (await connection.subscribe({ exchange, queue: { temporary: true } }, () => undefined)).cancel();
    await until(() => isUnroutable(publisher.publish(exchange, 'a', 1)), 'the queue to go');
  });

  it("joins and leaves another handler's queue", async () => {
    const [exchange, queue] = ['events', 'shared'].map(uniqueName);
    const got = inbox();
    const { connection, publisher } = await startApp(NO_RETRIES, {
      providers: [handlers({ all: [{ exchange, queue }, got.as('all')] })],
    });
    const narrow = await connection.subscribe({ exchange, routingKey: 'a', queue }, got.as('narrow'));
    await publisher.publish(exchange, 'a', 1);
    await got.received(1);
    await narrow.cancel();
    await publisher.publish(exchange, 'a', 2);
    expect(await got.received(2)).toEqual([
      ['narrow', 1],
      ['all', 2],
    ]);
    expect(await observer.consumers(queue)).toBe(1);
  });

  it('runs the new handler when a name is taken over before there is a connection', async () => {
    const [exchange, queue] = ['events', 'shared'].map(uniqueName);
    const got = inbox();
    const proxy = await FaultProxy.start(brokerUrl);
    proxy.refuse();
    const { app, connection, publisher } = await startApp(
      { ...NO_RETRIES, url: proxy.url, startup: { wait: false } },
      { providers: [handlers({ rest: [{ queue }] })] },
    );
    try {
      const old = await connection.subscribe({ name: 'plugin', exchange, queue }, got.as('old'));
      expect(connection.stats().subscriptions.plugin.state).toBe('starting');
      await old.cancel();
      await connection.subscribe({ name: 'plugin', exchange, queue }, got.as('new'));
      proxy.accept();
      await publisher.publish(exchange, 'a', 1);
      expect(await got.received(1)).toEqual([['new', 1]]);
    } finally {
      await app.close();
      await proxy.close();
    }
  });

  it('refuses a subscription that conflicts, and changes nothing', async () => {
    const [exchange, queue, other] = ['events', 'shared', 'other'].map(uniqueName);
    await observer.channel.assertQueue(other, { maxLength: 1 });
    const got = inbox();
    const { connection, publisher, health } = await startApp(NO_RETRIES, {
      providers: [handlers({ on: [{ exchange, routingKey: 'a.*', queue }, got.add] })],
    });
    const subscribe = (options, handler: any = got.add) => connection.subscribe(options, handler);

    await expect(subscribe({ exchange, routingKey: '*.b', queue })).rejects.toThrow('overlap');
    await expect(subscribe({ name: 'Handlers.on', queue: other })).rejects.toThrow('two handlers are named');
    await expect(subscribe({ queue, prefech: 1 })).rejects.toThrow('did you mean prefetch?');
    await expect(subscribe({ queue, connection: 'audit' })).rejects.toThrow("connection is 'audit'");
    await expect(subscribe({ queue }, 'nothing')).rejects.toThrow('the handler must be a function');
    await expect(subscribe({ queue: other })).rejects.toMatchObject({ code: 'TOPOLOGY_MISMATCH' });

    expect(Object.keys(connection.stats().subscriptions)).toEqual(['Handlers.on']);
    expect(health.check('amqp').amqp.status).toBe('up');
    await publisher.publish(exchange, 'a.b', 1);
    expect(await got.received(1)).toEqual([1]);
  });

  it('pauses the whole queue, hands back what has not started, and resumes in order', async () => {
    const [exchange, queue] = ['events', 'paused'].map(uniqueName);
    const got = inbox();
    const finish = latch();
    const slow = (payload) => (got.add(payload), finish.opened);
    const { connection, publisher, health } = await startApp(NO_RETRIES, {
      providers: [handlers({ on: [{ queue, concurrency: 1 }, slow], other: [{ exchange, queue }] })],
    });
    for (const payload of [1, 2, 3]) await publisher.sendToQueue(queue, payload);
    await got.received(1);

    await connection.subscription('Handlers.other').pause();
    await until(async () => (await observer.waiting(queue)) === 2, 'the hand-back');
    // A 1.0 link stays attached, without credit, for as long as it holds a message.
    expect([connection.subscription('Handlers.on').state, await observer.consumers(queue)]).toEqual([
      'paused',
      OVER_AMQP10 ? 1 : 0,
    ]);
    expect(health.check('amqp').amqp.status).toBe('up');

    finish.open();
    await connection.subscription('Handlers.on').resume();
    await until(() => connection.stats().subscriptions['Handlers.on'].handled === 3, 'three acks');
    expect(got.items).toEqual([1, 2, 3]);
  });

  it('can be paused and cancelled from within its own handler', async () => {
    const queue = uniqueName('self');
    const got = inbox();
    const { app, connection, publisher } = await startApp(NO_RETRIES);
    const subscription = await connection.subscribe({ queue, prefetch: 1 }, async (step: string) =>
      got.add(await subscription[step]()),
    );
    for (const step of ['pause', 'cancel', 'left']) await publisher.sendToQueue(queue, step);
    await got.received(1);
    await subscription.resume();
    await got.received(2);
    await app.close();
    expect((await observer.take(queue)).content.toString()).toBe('"left"');
    expect(await observer.waiting(queue)).toBe(0);
  });

  it('refuses to subscribe or resume after a drain, and still publishes', async () => {
    const queue = uniqueName('drained');
    const { connection, publisher } = await startApp(NO_RETRIES, { providers: [handlers({ on: [{ queue }] })] });
    await connection.drain();
    await expect(connection.subscribe({ queue }, () => undefined)).rejects.toMatchObject({ code: 'CLOSED' });
    await expect(connection.subscription('Handlers.on').resume()).rejects.toMatchObject({ code: 'CLOSED' });
    await publisher.sendToQueue(queue, 1);
    expect(await observer.waiting(queue)).toBe(1);
  });
});
