/** Runs the same steps on real RabbitMQ and on the in-memory broker. */
import { randomBytes } from 'node:crypto';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { resolveConnectOptions } from '../../libs/core/connection-settings.js';
import type { Delivery, Driver, DriverConnection, Sender } from '../../libs/core/driver.js';
import type { OutboundMessage } from '../../libs/core/message.js';
import { brokerUrl, describeBroker } from '../support/broker.js';
import { useWitness } from '../support/witness.js';

/** The double follows RabbitMQ 4. */
export function describeRabbitMq4(name: string, body: () => void): void {
  if (process.env.RABBITMQ_VERSION?.startsWith('3.')) describe.skip(name, body);
  else describeBroker(name, body);
}

export class Side {
  readonly #connections: DriverConnection[] = [];
  connection!: DriverConnection;

  constructor(private readonly driver: Driver) {}

  get admin() {
    return this.connection.topology!;
  }

  async connect(): Promise<DriverConnection> {
    const [options] = resolveConnectOptions(brokerUrl, {}, this.driver.schemes);
    const connection = await this.driver.connect(options, { onBlocked: () => undefined });
    this.#connections.push(connection);
    return connection;
  }

  /** Some refusals cost the connection. */
  async open(): Promise<this> {
    if (!this.connection?.open) this.connection = await this.connect();
    return this;
  }

  sender(exchange = ''): Promise<Sender> {
    return this.connection.openSender({ exchange, onWritable: () => undefined });
  }

  /** Takes all that a queue has ready, and accepts it. */
  async drain(queue: string): Promise<Delivery[]> {
    const browser = await this.connection.openBrowser!(queue);
    const taken: Delivery[] = [];
    for (let next = await browser.next(); next; next = await browser.next()) {
      taken.push(next);
      next.settle('accept');
    }
    await browser.close();
    return taken;
  }

  async close(): Promise<void> {
    await Promise.all(this.#connections.map((connection) => connection.close()));
  }
}

/** Call it in a `describe` body. */
export function useTwins() {
  const broker = new InMemoryBroker();
  const [rabbit, double] = [new Side(amqp091()), new Side(broker)];
  beforeEach(() => Promise.all([rabbit.open(), double.open()]));
  afterAll(() => Promise.all([rabbit.close(), double.close()]));

  const witness = useWitness();
  const made = { Queue: [] as string[], Exchange: [] as string[] };
  async function cleanUp(): Promise<void> {
    for (const kind of ['Queue', 'Exchange'])
      for (const name of made[kind].splice(0)) await witness.channel[`delete${kind}`](name);
  }
  afterEach(cleanUp);
  /** For hundreds of names, for which the clean-up of `uniqueName` would try too much. They last until `cleanUp`. */
  function scratchName(kind: keyof typeof made): string {
    const name = `test.scratch.${randomBytes(6).toString('hex')}`;
    made[kind].push(name);
    return name;
  }
  return { broker, rabbit, double, scratchName, cleanUp };
}

/** Resolves with the outcome, and rejects if the sender dies of the message. */
export function send(sender: Sender, routingKey: string, message: Partial<OutboundMessage> = {}): Promise<string> {
  return new Promise((resolve, reject) =>
    sender.send(
      routingKey,
      { body: '', properties: {}, mandatory: true, ...message },
      { onOutcome: (outcome, cause) => (outcome === 'unknown' ? reject(cause) : resolve(outcome)) },
    ),
  );
}

/** All that a consumer sees, but for the times of its deaths. */
export function seen({ body, exchange, routingKey, redelivered, deliveryCount, properties }: Delivery) {
  const { headers = {}, ...rest } = properties;
  const deaths = (headers['x-death'] as any[])?.map((death) => ({ ...death, time: death.time instanceof Date }));
  return {
    body: String(body),
    exchange,
    routingKey,
    redelivered,
    deliveryCount,
    ...rest,
    ...headers,
    'x-death': deaths,
  };
}
