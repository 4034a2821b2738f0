/** The move itself, on each driver. test/cli has it with the management API, and test/chaos kills it. */
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { holdingQueueName, Runtime, type QueueDirectory } from '../../libs/runtime/index.js';
import { startApp } from '../support/app.js';
import { brokerUrl, cleanedUp, describeBroker, uniqueName } from '../support/broker.js';
import { driver } from '../support/driver.js';
import { range, startJobs } from '../support/handlers.js';

const SILENT = { log() {}, warn() {}, error() {} };
const UNBOUND: QueueDirectory = {
  describe: async () => ({ type: 'classic', autoDelete: false, singleActiveConsumer: false, unacked: 0 }),
  bindingsOf: async () => [],
};

async function moveTo(root: { url: string; driver }, name: string, table: object, options = {}): Promise<number> {
  const runtime = new Runtime({ url: root.url }, root.driver, SILENT);
  await runtime.start({ shared: { exchanges: [], queues: [], bindings: [] }, queues: [] });
  const spec = { name, durable: true, exclusive: false, autoDelete: false, arguments: { ...table } };
  const waits = { idleMs: 0, timeoutMs: 20_000, onProgress() {} };
  const move = await runtime.prepareMove({ spec, retryQueues: [], directory: UNBOUND, ...waits, ...options });
  return move.run().finally(() => runtime.close());
}

function movesOn(options: (over?: typeof driver) => { url: string; driver }): void {
  /** A classic queue with the numbers below `count`. */
  async function filled(count: number, root = options()) {
    const name = uniqueName('jobs');
    cleanedUp(holdingQueueName(name));
    const { publisher, app } = await startApp({ ...root, topology: { queues: [{ name }] } });
    await Promise.all(range(count).map((n) => publisher.sendToQueue(name, n)));
    await app.close();
    return { name, root };
  }

  it('is named by a boot that fails, and lets that boot succeed with every message', async () => {
    const { name, root } = await filled(450);
    const boot = () => startJobs({ queue: { name, type: 'quorum' }, retry: false, concurrency: 1 }, undefined, root);
    await expect(boot()).rejects.toMatchObject({
      code: 'TOPOLOGY_MISMATCH',
      message: expect.stringContaining(`nestjs-amqp-kit queue move ${name}`),
    });

    expect(await moveTo(root, name, { 'x-queue-type': 'quorum' })).toBe(450);

    const { calls, reaches } = await boot();
    await reaches('handled', 450);
    expect(calls.map(({ payload }) => payload)).toEqual(range(450));
    expect(calls[0].context).toMatchObject({ exchange: '', routingKey: name, attempt: 1 });
  });

  it(`changes nothing if the management API is another broker's, with a queue of the same name`, async () => {
    const { name, root } = await filled(2);
    const remove = jest.fn();
    const directory = {
      describe: async (queue: string) => (queue === name ? UNBOUND.describe(queue) : undefined),
      bindingsOf: async () =>
        remove.mock.calls.length > 0 ? [] : [{ source: 'amq.topic', routingKey: name, arguments: {}, remove }],
    };

    await expect(moveTo(root, name, { 'x-queue-type': 'quorum' }, { directory })).rejects.toThrow(
      `another broker's. Nothing was changed`,
    );

    expect(remove).not.toHaveBeenCalled();
    await (await startJobs({ queue: { name, type: 'classic' }, retry: false }, undefined, root)).reaches('handled', 2);
  });

  it(`doesn't overfill a queue that drops its oldest messages, at first or when run again`, async () => {
    // As the command connects. Over AMQP 1.0, RabbitMQ counts a message's properties towards the limit too.
    const { name, root } = await filled(30, options(amqp091()));
    const table = { 'x-max-length-bytes': 5 };

    const failure = await moveTo(root, name, table, { timeoutMs: 1_000 }).catch((error) => error);
    expect(failure).toMatchObject({
      code: 'TIMEOUT',
      message: expect.stringMatching(/length limit.*run the move again/),
    });

    const queue = { name, maxLengthBytes: 5 };
    const { calls, reaches } = await startJobs({ queue, retry: false, concurrency: 1, prefetch: 1 }, undefined, root);
    expect(await moveTo(root, name, table)).toBe(25);
    await reaches('handled', 30);
    expect(calls.map(({ payload }) => payload).sort((a, b) => a - b)).toEqual(range(30));
  });

  it('waits for room if more was collected meanwhile than the new limit allows', async () => {
    const { name, root } = await filled(0);
    const holding = holdingQueueName(name);
    const { publisher } = await startApp({ ...root, topology: { queues: [{ name: holding }] } });
    await Promise.all(range(20).map((n) => publisher.sendToQueue(holding, n)));
    const boot = () =>
      startJobs({ queue: { name, maxLength: 3 }, retry: false, concurrency: 1, prefetch: 1 }, undefined, root);
    let booting: ReturnType<typeof boot> | undefined;
    const onProgress = ({ waitingFor = '' }) => void (waitingFor.includes('length limit') && (booting ??= boot()));

    expect(await moveTo(root, name, { 'x-max-length': 3 }, { onProgress })).toBe(20);

    const { calls, reaches } = await booting!;
    await reaches('handled', 20);
    expect(calls.map(({ payload }) => payload)).toEqual(range(20));
  });
}

describeBroker('a queue move', () => movesOn((over = driver) => ({ url: brokerUrl, driver: over })));
describe('a queue move on the test broker', () =>
  movesOn(() => ({ url: 'amqp://test', driver: new InMemoryBroker() })));
