import type { ConnectOptions } from '../../libs/core/connect-options.js';
import type {
  Delivery,
  DriverConnection,
  Outcome,
  OutcomeSink,
  ReceiverOptions,
  Sender,
  SenderOptions,
} from '../../libs/core/driver.js';
import { AmqpError, type AmqpErrorCode } from '../../libs/core/errors.js';
import type { FieldTable } from '../../libs/core/field-value.js';
import type { InboundMessage, OutboundMessage } from '../../libs/core/message.js';
import type { BindingSpec, ExchangeSpec, QueueSpec } from '../../libs/core/topology.js';
import { uniqueName } from '../support/broker.js';
import { until } from '../support/wait.js';
import { exempting } from './exemptions.js';
import type { Feature, Harness, Network } from './harness.js';

export const QUORUM = { 'x-queue-type': 'quorum' };

export function exchangeSpec(changes: Partial<ExchangeSpec> = {}): ExchangeSpec {
  const name = uniqueName('exchange');
  return { name, type: 'topic', durable: true, autoDelete: false, internal: false, arguments: {}, ...changes };
}

export function queueSpec(changes: Partial<QueueSpec> = {}): QueueSpec {
  return { name: uniqueName('queue'), durable: true, exclusive: false, autoDelete: false, arguments: {}, ...changes };
}

export function bindingSpec(source: string, destination: string, changes: Partial<BindingSpec> = {}): BindingSpec {
  return { source, destination, destinationType: 'queue', routingKey: '#', arguments: {}, ...changes };
}

/** Matches an `AmqpError`, with that code if one is given. */
export function amqpError(code?: AmqpErrorCode) {
  return {
    asymmetricMatch: (error: unknown) => error instanceof AmqpError && (code === undefined || error.code === code),
    toAsymmetricMatcher: () => `AmqpError<${code ?? 'any code'}>`,
    $$typeof: Symbol.for('jest.asymmetricMatcher'),
  };
}

/** '0', '1', … */
export const numbered = (count: number) => Array.from({ length: count }, (_, index) => String(index));

export const bodiesOf = (messages: readonly InboundMessage[]) => messages.map(({ body }) => body.toString());

/** A sink that remembers. */
export class Send implements OutcomeSink {
  readonly reports: { outcome: Outcome; cause: AmqpError | undefined; withinSend: boolean }[] = [];
  state: 'sending' | 'sent' | 'threw' = 'sending';

  constructor(private readonly reported: Send[]) {}

  onOutcome(outcome: Outcome, cause?: AmqpError): void {
    this.reports.push({ outcome, cause, withinSend: this.state === 'sending' });
    this.reported.push(this);
  }

  outcome() {
    return until(() => this.reports[0], 'an outcome');
  }
}

/** One test's broker, network and connections. After each test it checks the rules that hold for every `send`. */
export class Scene {
  /** Defines a rule. */
  readonly it: jest.It;
  network!: Network;
  /** Sends in the order in which their outcomes came. */
  reported: Send[] = [];
  /** What `onBlocked` was called with. */
  blockings: (string | undefined)[] = [];
  private admin!: Awaited<ReturnType<Harness['openAdmin']>>;
  private connections: DriverConnection[] = [];
  private sends: Send[] = [];

  constructor(readonly harness: Harness) {
    this.it = exempting(harness.exemptions);
    beforeAll(async () => {
      this.admin = await harness.openAdmin();
    });
    beforeEach(async () => {
      this.network = await harness.openNetwork();
      [this.reported, this.blockings, this.connections, this.sends] = [[], [], [], []];
    });
    afterEach(async () => {
      for (const connection of this.connections) connection.destroy();
      await Promise.all(this.connections.map(({ closed }) => closed));
      await this.network.close();
      this.checkSends();
    });
    afterAll(() => this.admin.close());
  }

  get topology() {
    return this.admin.topology;
  }

  /** `describe`, unless the driver lacks the feature. */
  describeWith(feature: Feature) {
    return this.harness.lacks.includes(feature) ? describe.skip : describe;
  }

  async connect(options: ConnectOptions = this.network.options()): Promise<DriverConnection> {
    const { blockings } = this;
    const connection = await this.harness.driver.connect(options, { onBlocked: (reason) => blockings.push(reason) });
    this.connections.push(connection);
    return connection;
  }

  async queue(args: FieldTable = {}): Promise<string> {
    return this.topology.declareQueue(queueSpec({ arguments: args }));
  }

  /** A topic exchange, with a queue that is bound to it by `routingKey`. */
  async route(routingKey = '#') {
    const exchange = exchangeSpec();
    await this.topology.declareExchange(exchange);
    const queue = await this.queue();
    await this.topology.bind(bindingSpec(exchange.name, queue, { routingKey }));
    return { exchange: exchange.name, queue };
  }

  /** A new queue that holds these messages. */
  async filledQueue(bodies: readonly (string | Uint8Array)[], args?: FieldTable): Promise<string> {
    const queue = await this.queue(args);
    await this.fill(queue, bodies);
    return queue;
  }

  /** Publishes over a connection of its own, and waits for the confirms. */
  async fill(queue: string, bodies: readonly (string | Uint8Array)[]): Promise<void> {
    const connection = await this.connect();
    const sender = await this.sender(connection);
    await this.confirmed(...bodies.map((body) => this.send(sender, queue, { body })));
    await connection.close();
  }

  sender(connection: DriverConnection, options: Partial<SenderOptions> = {}): Promise<Sender> {
    return connection.openSender({ exchange: '', onWritable: () => undefined, ...options });
  }

  send(sender: Sender, routingKey: string, message: Partial<OutboundMessage> = {}): Send {
    const send = new Send(this.reported);
    this.sends.push(send);
    try {
      sender.send(routingKey, { body: 'body', properties: {}, mandatory: true, ...message }, send);
    } catch (error) {
      send.state = 'threw';
      throw error;
    }
    send.state = 'sent';
    return send;
  }

  async confirmed(...sends: Send[]): Promise<void> {
    for (const send of sends) expect(await send.outcome()).toMatchObject({ outcome: 'confirmed' });
  }

  /** A receiver that collects its deliveries. `received(n)` waits for the first n. */
  async receiver(connection: DriverConnection, queue: string, options: Partial<ReceiverOptions> = {}) {
    const deliveries: Delivery[] = [];
    const onDelivery = (delivery: Delivery) => {
      deliveries.push(delivery);
      options.onDelivery?.(delivery);
    };
    const receiver = await connection.openReceiver({ queue, prefetch: 100, ...options, onDelivery });
    const received = (count: number) =>
      until(() => deliveries.length >= count && deliveries.slice(0, count), `${count} deliveries`);
    return { receiver, deliveries, received };
  }

  /** Waits until the queue has exactly that many messages ready. */
  async ready(queue: string, count: number): Promise<void> {
    await until(async () => (await this.topology.findQueue(queue))?.messages === count, `${count} ready messages`);
  }

  /** Takes all that a queue holds, once it has no consumer. A marker, sent last, shows where that ends. */
  async contents(queue: string): Promise<Delivery[]> {
    await until(async () => (await this.topology.findQueue(queue))?.consumers === 0, 'the consumers to be gone');
    await this.fill(queue, ['end']);
    const { deliveries } = await this.receiver(await this.connect(), queue, { prefetch: 1000 });
    await until(() => bodiesOf(deliveries).includes('end'), 'the marker');
    return deliveries.filter(({ body }) => body.toString() !== 'end');
  }

  /** Sends a message and receives it over this connection, to show that it works and has nothing else under way. */
  async roundTrip(connection: DriverConnection): Promise<void> {
    const queue = await this.queue();
    const { received } = await this.receiver(connection, queue);
    await this.confirmed(this.send(await this.sender(connection), queue));
    await received(1);
  }

  private checkSends(): void {
    for (const { state, reports } of this.sends) {
      expect(reports).toHaveLength(state === 'threw' ? 0 : 1);
      for (const { outcome, cause, withinSend } of reports) {
        expect({ withinSend, cause }).toEqual({
          withinSend: false,
          cause: outcome === 'confirmed' ? undefined : amqpError(),
        });
      }
    }
  }
}

/** What `action` throws. */
export function thrownBy(action: () => unknown): unknown {
  try {
    action();
  } catch (error) {
    return error;
  }
  return 'nothing was thrown';
}
