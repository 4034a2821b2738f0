import amqplib from 'amqplib';
import { TestEnvironment } from 'jest-environment-node';

/**
 * Deletes what a test file made on the broker; `broker.ts` fills the lists. An `afterAll` would run before the file's
 * own, while an app is still there to declare its queues again.
 */
export default class BrokerEnvironment extends TestEnvironment {
  #made = { names: new Set(), retryDelaysMs: new Set([1_000, 10_000, 60_000]) };

  async setup() {
    await super.setup();
    this.global.madeOnBroker = this.#made;
  }

  async teardown() {
    try {
      // A JMS broker lasts for one run, and doesn't speak AMQP 0-9-1.
      const { AMQP_URL, TEST_BROKER } = process.env;
      if (AMQP_URL && !TEST_BROKER && this.#made.names.size > 0) await this.#deleteAll(AMQP_URL);
    } finally {
      await super.teardown();
    }
  }

  async #deleteAll(url) {
    const suffixes = ['', '.dead', ...[...this.#made.retryDelaysMs].map((ms) => `.retry.${ms}`)];
    // With heartbeats, a silent broker fails the pending call.
    const address = new URL(url);
    address.searchParams.set('heartbeat', '10');
    const connection = await amqplib.connect(address.href, { timeout: 10_000, noDelay: true });
    connection.on('error', () => undefined);

    let channel;
    const attempt = async (action) => {
      channel ??= (await connection.createChannel()).on('error', () => undefined);
      // Another connection's exclusive queue can't be deleted, and goes with that connection.
      await action(channel).catch(() => (channel = undefined));
    };
    for (const name of this.#made.names) {
      await attempt((open) => open.deleteExchange(name));
      for (const suffix of suffixes) await attempt((open) => open.deleteQueue(name + suffix));
    }
    await connection.close();
  }
}
