import { inspect } from 'node:util';
import type { DriverConnection } from '../../libs/core/driver.js';
import { uniqueName } from '../support/broker.js';
import { until } from '../support/wait.js';
import { amqpError, queueSpec, type Scene } from './scene.js';

export function connectionRules(scene: Scene): void {
  const { it } = scene;

  /** A connection with a sender and a receiver on it. */
  async function inUse(options = scene.network.options()) {
    const connection = await scene.connect(options);
    const queue = await scene.queue();
    const sender = await scene.sender(connection);
    const { receiver } = await scene.receiver(connection, queue);
    return { connection, queue, sender, receiver, resources: [connection, sender, receiver] };
  }

  /** Starts one of each call that a connection offers, and resolves with what each one failed with. */
  function failuresOfEveryCall(connection: DriverConnection, queue: string) {
    const calls = [
      scene.sender(connection, { exchange: scene.harness.anyExchange ?? '' }),
      scene.receiver(connection, queue),
      connection.openBrowser?.(queue).then((browser) => browser.next()),
      connection.refreshCredentials?.(scene.network.options().password),
      connection.topology?.declareQueue(queueSpec()),
      connection.topology?.findQueue(queue),
      connection.topology?.findExchange(uniqueName('exchange')),
    ].filter((call) => call !== undefined);
    return Promise.all(calls.map((call) => call.then(() => 'it succeeded').catch((error) => error)));
  }

  it('has exactly the optional members that its harness expects', async () => {
    const connection = await scene.connect();
    const { replyTo } = await scene.sender(connection, { onReply: () => undefined });
    const { topology, openBrowser, refreshCredentials } = connection;

    for (const [name, member] of Object.entries({ topology, openBrowser, refreshCredentials, replyTo })) {
      expect({ name, missing: member === undefined }).toEqual({
        name,
        missing: scene.harness.lacks.some((feature) => feature === name),
      });
    }
  });

  describe('while connecting', () => {
    it('comes from a driver that has a name and serves the scheme', () => {
      expect(scene.harness.driver.name).toMatch(/\S/);
      expect(scene.harness.driver.schemes).toContain(scene.network.options().endpoint.scheme);
    });

    it('fails with CONNECT_FAILED when turned away, after one attempt', async () => {
      scene.network.refuse();

      await expect(scene.connect()).rejects.toEqual(amqpError('CONNECT_FAILED'));
      expect(scene.network.attempts).toBe(1);
    });

    it('fails with CONNECT_FAILED at its deadline when nothing answers, and lets go', async () => {
      scene.network.silence();

      const attempt = scene.connect(scene.network.options({ connectTimeoutMs: 100 }));

      await expect(attempt).rejects.toEqual(amqpError('CONNECT_FAILED'));
      await until(() => scene.network.held === 0, 'the driver to let go');
    });

    it('gives up when its signal aborts, and lets go', async () => {
      const controller = new AbortController();
      scene.network.silence();
      const attempt = scene.connect({
        ...scene.network.options({ connectTimeoutMs: 3_600_000 }),
        signal: controller.signal,
      });
      await until(() => scene.network.held === 1, 'the attempt to start');

      controller.abort();

      await expect(attempt).rejects.toEqual(amqpError());
      await until(() => scene.network.held === 0, 'the driver to let go');
    });

    it('fails on a signal that has aborted already', async () => {
      await expect(scene.connect({ ...scene.network.options(), signal: AbortSignal.abort() })).rejects.toEqual(
        amqpError(),
      );
    });

    it('ignores the signal once connected', async () => {
      const controller = new AbortController();
      const connection = await scene.connect({ ...scene.network.options(), signal: controller.signal });

      controller.abort();

      await scene.roundTrip(connection);
    });
  });

  scene.describeWith('authentication')('when refused', () => {
    it('fails with AUTH_FAILED on a wrong password, which it does not reveal', async () => {
      const error = await scene.connect(scene.network.options({ password: 'wrong-s3cret' })).catch((error) => error);

      expect(error).toEqual(amqpError('AUTH_FAILED'));
      expect(inspect(error, { depth: null, showHidden: true })).not.toContain('wrong-s3cret');
    });

    it('fails with ACCESS_REFUSED on an unknown vhost', async () => {
      const options = scene.network.options({ vhost: uniqueName('vhost') });

      await expect(scene.connect(options)).rejects.toEqual(amqpError('ACCESS_REFUSED'));
    });
  });

  describe.each(['close', 'destroy'] as const)('on %s()', (end) => {
    it('ends with its senders and receivers, all without an error, and lets go', async () => {
      const { connection, sender, resources } = await inUse();
      expect(connection.open).toBe(true);

      await connection[end]();

      expect([connection.open, sender.writable]).toEqual([false, false]);
      expect(await Promise.all(resources.map(({ closed }) => closed))).toEqual([undefined, undefined, undefined]);
      await until(() => scene.network.held === 0, 'the driver to let go');
    });

    it('takes the same again, and a close() of anything on it', async () => {
      const { connection, resources } = await inUse();

      await Promise.all([connection[end](), connection[end]()]);

      await expect(Promise.all(resources.map((resource) => resource.close()))).resolves.toHaveLength(3);
    });

    it('refuses every later call', async () => {
      const { connection, queue } = await inUse();

      await connection[end]();

      for (const failure of await failuresOfEveryCall(connection, queue)) expect(failure).toEqual(amqpError());
    });
  });

  it('needs no answer to be destroyed, even in the middle of closing', async () => {
    const connection = await scene.connect();
    scene.network.silence();
    const closing = connection.close();

    connection.destroy();

    expect(connection.open).toBe(false);
    await closing;
    expect(await connection.closed).toBeUndefined();
  });

  it('closes by a deadline of its own when nothing answers', async () => {
    const { connection } = await inUse(scene.network.options({ heartbeatSeconds: 0 }));
    scene.network.silence();

    await connection.close();

    expect(await connection.closed).toBeUndefined();
    await until(() => scene.network.held === 0, 'the driver to let go');
  });

  describe('when cut', () => {
    it('ends with its senders and receivers, all with CONNECTION_LOST', async () => {
      const { resources } = await inUse();

      scene.network.cut();

      for (const { closed } of resources) expect(await closed).toEqual(amqpError('CONNECTION_LOST'));
      await expect(Promise.all(resources.map((resource) => resource.close()))).resolves.toHaveLength(3);
    });

    it('is no longer open by the time a sender or a receiver hears of it', async () => {
      const { connection, queue, sender, receiver } = await inUse();
      const seen: boolean[] = [];
      const look = () => void seen.push(connection.open);
      scene.network.silence();
      sender.send(queue, { body: '', properties: {}, mandatory: true }, { onOutcome: look });

      scene.network.cut();

      await Promise.all([sender.closed.then(look), receiver.closed.then(look)]);
      expect(seen).toEqual([false, false, false]);
    });

    it('fails the calls under way', async () => {
      const { connection, queue } = await inUse();
      scene.network.silence();
      const failures = failuresOfEveryCall(connection, queue);

      scene.network.cut();

      for (const failure of await failures) expect(failure).toEqual(amqpError('CONNECTION_LOST'));
    });

    it('refuses every later call, and never reconnects', async () => {
      const { connection, queue } = await inUse();
      scene.network.cut();
      await connection.closed;

      for (const failure of await failuresOfEveryCall(connection, queue)) expect(failure).toEqual(amqpError());

      await scene.roundTrip(await scene.connect());
      expect([scene.network.attempts, connection.open]).toEqual([2, false]);
    });
  });

  scene.describeWith('heartbeats')('when the network goes silent', () => {
    it('ends with CONNECTION_LOST, and settles all that was under way', async () => {
      const { connection, queue, sender, receiver } = await inUse(scene.network.options({ heartbeatSeconds: 1 }));
      scene.network.silence();

      const send = scene.send(sender, queue);
      const [failures] = await Promise.all([failuresOfEveryCall(connection, queue), receiver.stop()]);

      for (const failure of failures) expect(failure).toEqual(amqpError());
      expect(await send.outcome()).toMatchObject({ outcome: 'unknown' });
      expect(await connection.closed).toEqual(amqpError('CONNECTION_LOST'));
    });
  });

  it('reports an alarm, during which its senders are not writable', async () => {
    const onWritable = jest.fn();
    const sender = await scene.sender(await scene.connect(), { onWritable });

    scene.network.alarm('low on memory');
    await until(() => scene.blockings.length === 1, 'the alarm');
    expect(sender.writable).toBe(false);
    onWritable.mockClear();

    scene.network.alarm(undefined);
    await until(() => onWritable.mock.calls.length > 0, 'onWritable');
    expect(sender.writable).toBe(true);
    expect(scene.blockings).toEqual([scene.harness.alarmReason ?? 'low on memory', undefined]);
  });

  scene.describeWith('refreshCredentials')('with refreshed credentials', () => {
    it('keeps working, without connecting again', async () => {
      const connection = await scene.connect();

      await connection.refreshCredentials!(scene.network.options().password);

      await scene.roundTrip(connection);
      expect(scene.network.attempts).toBe(1);
    });
  });
}
