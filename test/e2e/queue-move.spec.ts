/** The move itself, on each driver. test/cli has it with the management API, and test/chaos kills it. */
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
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

function movesOn(options: () => { url: string; driver }): void {
  it('is named by a boot that fails, and lets that boot succeed with every message', async () => {
    const [name, root] = [uniqueName('jobs'), options()];
    cleanedUp(holdingQueueName(name));
    const { publisher, app } = await startApp({ ...root, topology: { queues: [{ name }] } });
    await Promise.all(range(450).map((n) => publisher.sendToQueue(name, n)));
    await app.close();
    const boot = () => startJobs({ queue: { name, type: 'quorum' }, retry: false, concurrency: 1 }, undefined, root);
    await expect(boot()).rejects.toMatchObject({
      code: 'TOPOLOGY_MISMATCH',
      message: expect.stringContaining(`nestjs-amqp-kit queue move ${name}`),
    });

    const runtime = new Runtime({ url: root.url }, root.driver, SILENT);
    await runtime.start({ shared: { exchanges: [], queues: [], bindings: [] }, queues: [] });
    const spec = { name, durable: true, exclusive: false, autoDelete: false, arguments: { 'x-queue-type': 'quorum' } };
    const waits = { settleMs: 0, timeoutMs: 20_000, onProgress() {} };
    const move = await runtime.prepareMove({ spec, retryQueues: [], directory: UNBOUND, ...waits });
    expect(await move.run().finally(() => runtime.close())).toBe(450);

    const { calls, reaches } = await boot();
    await reaches('handled', 450);
    expect(calls.map(({ payload }) => payload)).toEqual(range(450));
    expect(calls[0].context).toMatchObject({ exchange: '', routingKey: name, attempt: 1 });
  });
}

describeBroker('a queue move', () => movesOn(() => ({ url: brokerUrl, driver })));
describe('a queue move on the test broker', () =>
  movesOn(() => ({ url: 'amqp://test', driver: new InMemoryBroker() })));
