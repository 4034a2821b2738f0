import { inspect } from 'node:util';
import { amqp10, type Amqp10Options } from 'nestjs-amqp-kit/amqp10';
import { brokerOf } from '../../libs/amqp10/driver/brokers.js';
import { startApp } from '../support/app.js';
import { alwaysFails, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { ServiceBus } from './service-bus.js';

describe('Azure Service Bus, scripted', () => {
  let bus: ServiceBus;
  const buses: ServiceBus[] = [];
  const root = (options?: Amqp10Options, rest = {}) => ({ url: bus.url, driver: amqp10(options), ...rest });
  const untilAborted = (signal: AbortSignal) => new Promise((resolve) => signal.addEventListener('abort', resolve));

  beforeEach(async () => {
    buses.push((bus = new ServiceBus()));
    await bus.start();
  });
  afterAll(() => Promise.all(buses.map((each) => each.close())));

  it('keeps its lock through retries that outlast it, so each attempt runs once', async () => {
    const jobs = await startJobs({ queue: 'jobs', retry: { delaysMs: [10, 2 * bus.lockMs] } }, alwaysFails, root());

    bus.put({ body: '1' });
    await until(() => bus.deadLettered.length > 0, 'the dead letter');

    expect([jobs.calls.map(({ context }) => context.attempt), bus.expiredLocks]).toEqual([[1, 2, 3], 0]);
  });

  it('keeps the locks of a slow handler, and of the messages that wait for it', async () => {
    const slow = (n) => n === 1 && until(() => bus.renewals >= 10, 'renewals past the first lock');
    const jobs = await startJobs({ queue: 'jobs', concurrency: 1 }, slow, root());

    for (const body of ['1', '2']) bus.put({ body });
    await until(() => bus.completed.length === 2, 'both');

    expect([jobs.calls.map(({ payload }) => payload), bus.expiredLocks]).toEqual([[1, 2], 0]);
  });

  it('is not asked to renew the lock of a message that is handled in time', async () => {
    bus.lockMs = 60_000;
    await startJobs({ queue: 'jobs' }, undefined, root());

    bus.put({ body: '1' });
    await until(() => bus.completed.length === 1, 'the message');

    expect(bus.renewals).toBe(0);
  });

  it.each([410, 401])(
    'answers a renewal with %i, so the handler is aborted before the lock ends, and that is logged',
    async (status) => {
      bus.renewalStatus = status;
      let expiredAtAbort: number | undefined;
      const handle = async (_, { signal, redelivered }) => {
        if (!redelivered) await untilAborted(signal).then(() => (expiredAtAbort = bus.expiredLocks));
      };
      bus.lockMs = 3_000;
      const jobs = await startJobs({ queue: 'jobs' }, handle, root());

      bus.put({ body: '1' });
      await jobs.logged(`lock could not be kept (${status} No renewal)`);
      await until(() => bus.completed.length === 1, 'the second delivery');

      expect([expiredAtAbort, jobs.calls.length]).toEqual([0, 2]);
    },
  );

  it('takes a message back in the middle of its retries, which go on where they were', async () => {
    bus.renewalStatus = 410;
    const jobs = await startJobs({ queue: 'jobs', retry: { delaysMs: [2 * bus.lockMs] } }, alwaysFails, root());

    bus.put({ body: '1', message_id: 'one' });
    await until(() => bus.deadLettered.length > 0, 'the dead letter');

    expect([jobs.calls.map(({ context }) => context.attempt), bus.expiredLocks > 0]).toEqual([[1, 2], true]);
  });

  it('has it logged when a handler blocks the process until the lock is gone', async () => {
    bus.lockMs = 200;
    const block = (_, { redelivered }) =>
      redelivered || Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 250);
    const jobs = await startJobs({ queue: 'jobs' }, block, root());

    bus.put({ body: '1' });

    await jobs.logged('ran out before the message was settled');
  });

  describe('with claims-based security', () => {
    const SIGNATURE = 'SharedAccessSignature sr=x&sig=s3cret';
    beforeEach(() => void (bus.validTokens = [SIGNATURE, 'jwt-1', 'jwt-2']));

    it('takes a token for each audience before any link', async () => {
      const audiences = ['amqp://bus/jobs', 'amqp://bus/other'];
      const { publisher } = await startApp(root({ cbs: { audiences } }, { password: SIGNATURE }));

      await publisher.sendToQueue('jobs', 1);

      const type = 'servicebus.windows.net:sastoken';
      expect(bus.putTokens).toEqual(
        audiences.map((name) => ({ operation: 'put-token', type, name, token: SIGNATURE })),
      );
    });

    it('gets a new token on the open connection', async () => {
      let issued = 0;
      const credentials = () => ({
        password: `jwt-${++issued}`,
        expiresAt: Date.now() + (issued === 1 ? 900 : 3_600_000),
      });
      await startApp(root({ cbs: {} }, { credentials }));

      await until(() => bus.putTokens.length === 2, 'the second token');

      expect([bus.putTokens[1], bus.connections]).toEqual([
        { operation: 'put-token', type: 'jwt', name: 'amqp://127.0.0.1/', token: 'jwt-2' },
        1,
      ]);
    });

    it('fails the boot on a bad token, which the error does not reveal', async () => {
      const error = await startApp(root({ cbs: {} }, { password: 'bad-s3cret' })).catch((thrown) => thrown);

      expect(error).toMatchObject({ code: 'AUTH_FAILED', message: expect.stringContaining('401 InvalidSignature') });
      expect(inspect(error, { depth: null })).not.toContain('bad-s3cret');
    });
  });

  it.each([
    [{}, 'shop.servicebus.windows.net', 'servicebus'],
    [{}, 'broker.test', 'amqp'],
    [{ product: 'Qpid Broker-J' }, 'broker.test', 'qpid_broker_j'],
  ])('is told from other brokers: %j at %s is %s', (remoteProperties, host, system) => {
    expect(brokerOf({ remoteProperties, remoteCapabilities: [] }, host).system).toBe(system);
  });
});
