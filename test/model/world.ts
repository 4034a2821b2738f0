/** Replicas of one service on the test broker, and the record of what they did. Time moves only when a step moves it. */
import { Test } from '@nestjs/testing';
import { AmqpConnection, AmqpModule, AmqpPublisher, NonRetryableError, RetryAfterError } from 'nestjs-amqp-kit';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { mortal } from '../support/mortal.js';

export const QUEUE = 'jobs';
const SILENT = { log() {}, warn() {}, error() {} };
const ERRORS = {
  retry: () => new Error('try again'),
  park: () => new NonRetryableError('never'),
  retryAfter: () => new RetryAfterError(420),
  pause: () => new RetryAfterError(150, { pause: true }),
};

export type Outcome = 'ack' | keyof typeof ERRORS;

export async function turns(count = 6): Promise<void> {
  for (let turn = 0; turn < count; turn++) await new Promise(setImmediate);
}

export class World {
  readonly broker = new InMemoryBroker();
  readonly replicas: Replica[] = [];
  readonly confirmed = new Set<number>();
  readonly handled = new Set<number>();
  /** Calls that haven't returned. */
  readonly running = [];
  /** Calls that have timed out. They end only with the faults, and handle nothing. */
  readonly abandoned = [];
  /** With manual acks: the messages that their handler has returned from without settling them. */
  readonly unsettled = [];
  readonly violations: string[] = [];
  /** Once set, every call succeeds at once. */
  healed = false;

  #published = 0;
  /** Messages below this number may be doubled, since a channel was lost while they were about. */
  #doubtfulBelow = 0;
  /** By the broker's clock. */
  readonly #dueAt = new Map<number, number>();
  readonly #attempts = new Set<string>();

  constructor(readonly settings) {}

  async start(replicas: number): Promise<void> {
    for (let index = 0; index < replicas; index++) this.replicas.push(await Replica.boot(this));
    for (const replica of this.replicas) replica.subscribe();
    await turns();
  }

  publish(replica: Replica, key: number, delayMs?: number): void {
    const n = this.#published++;
    this.#dueAt.set(n, this.broker.now() + (delayMs ?? 0));
    replica.publisher.sendToQueue(QUEUE, n, { headers: { key }, delayMs }).then(
      () => this.confirmed.add(n),
      () => undefined,
    );
  }

  channelsLost(): void {
    this.#doubtfulBelow = this.#published;
  }

  /** Retries in place start over when their message is handed back. */
  handedBack(): void {
    if (this.settings.retriesInPlace) this.channelsLost();
  }

  async pass(ms: number): Promise<void> {
    // As in a real process, no timer fires before the settled promises have had their effect.
    await new Promise(process.nextTick);
    for (let left = ms; left > 0; left -= 100) {
      jest.advanceTimersByTime(Math.min(left, 100));
      await turns(4);
    }
  }

  /** The handler of every subscription. */
  handle(replica: Replica, payload, context): Promise<void> {
    const messages = [payload].flat().map((n, index) => ({ n, context: [context].flat()[index], replica }));
    if (replica.process.dead) return new Promise(() => undefined);
    for (const message of messages) this.#check(message);
    return new Promise((resolve, reject) => {
      const call = { replica, messages, resolve, reject };
      this.running.push(call);
      const { timeoutMs } = this.settings.options;
      if (timeoutMs) setTimeout(() => this.#abandon(call), timeoutMs - 1);
      if (this.healed) this.finish(call, 'ack');
    });
  }

  /** With manual acks, `late` leaves the messages to `settle`. */
  finish(call, outcome: Outcome, late = false): void {
    const { messages, resolve, reject } = call;
    this.running.splice(this.running.indexOf(call), 1);
    if (this.settings.options.ack === 'manual') {
      if (late) this.unsettled.push(...messages);
      else for (const message of messages) this.settle(message, outcome);
      return resolve();
    }
    if (outcome === 'ack') {
      for (const { n } of messages) this.handled.add(n);
      return resolve();
    }
    // The items of a batch that can't be retried run once more, each alone.
    if (messages.length > 1) for (const { n, context } of messages) this.#attempts.delete(`${n}/${context.attempt}`);
    this.#mayRepeat(messages, outcome);
    reject(ERRORS[outcome]());
  }

  settle({ n, context }, outcome: Outcome): void {
    if (outcome === 'ack') this.handled.add(n);
    this.#mayRepeat([{ n, context }], outcome);
    if (outcome === 'ack') context.ack();
    else context[outcome === 'park' ? 'deadLetter' : 'retry'](ERRORS[outcome]());
  }

  /** These failures cost no attempt. */
  #mayRepeat(messages, outcome: Outcome): void {
    if (outcome !== 'pause' && (outcome === 'ack' || !this.settings.options.breaker)) return;
    for (const { n, context } of messages) this.#attempts.delete(`${n}/${context.attempt}`);
    // An open breaker hands messages back.
    this.handedBack();
  }

  /** A dead process finishes nothing. */
  forget(replica: Replica): void {
    for (const list of [this.running, this.abandoned, this.unsettled]) {
      list.splice(0, Infinity, ...list.filter((entry) => entry.replica !== replica));
    }
  }

  #abandon(call): void {
    if (!this.running.includes(call)) return;
    this.abandoned.push(...this.running.splice(this.running.indexOf(call), 1));
    this.#mayRepeat(call.messages, call.messages.length > 1 ? 'pause' : 'retry');
  }

  #check({ n, context, replica }): void {
    const attempt = `${n}/${context.attempt}`;
    if (this.#attempts.has(attempt) && n >= this.#doubtfulBelow) this.violations.push(`attempt ${attempt} ran twice`);
    this.#attempts.add(attempt);
    if (this.broker.now() < this.#dueAt.get(n)) this.violations.push(`message ${n} came early`);
    const { key } = context.headers;
    const sameKey = (call) => call.replica === replica && call.messages[0].context.headers.key === key;
    if (this.settings.options.orderBy && this.running.some(sameKey))
      this.violations.push(`key ${key} ran twice at once`);
  }
}

export class Replica {
  /** Resolves with nothing if the subscribing failed. */
  subscription;
  /** Set once it has begun to shut down. */
  closed: Promise<void> | undefined;
  #lastTold: Promise<void> = Promise.resolve();

  private constructor(
    private readonly world: World,
    readonly process: ReturnType<typeof mortal>,
    readonly app,
  ) {}

  static async boot(world: World): Promise<Replica> {
    const process = mortal(world.broker);
    const options = {
      ...world.settings.root,
      url: 'amqp://model',
      driver: process.options.driver,
      topology: { queues: [world.settings.options.queue] },
      startup: { wait: false },
      shutdownTimeoutMs: 1_000,
    };
    const builder = Test.createTestingModule({ imports: [AmqpModule.forRoot(options)] });
    const app = await builder.setLogger(SILENT).compile();
    await app.init();
    await turns();
    return new Replica(world, process, app);
  }

  get publisher(): AmqpPublisher {
    return this.app.get(AmqpPublisher);
  }

  get connection(): AmqpConnection {
    return this.app.get(AmqpConnection);
  }

  subscribe(): void {
    const handler = (payload, context) => this.world.handle(this, payload, context);
    const subscribe = () => this.connection.subscribe(this.world.settings.options, handler);
    this.subscription ??= this.#lastTold.then(subscribe).catch((error) => {
      if (!this.closed) this.world.violations.push(`subscribe() failed: ${error.message}`);
    });
  }

  /** Doesn't wait, since the call may be waiting for a handler or for the broker. */
  tell(action: 'pause' | 'resume' | 'cancel'): void {
    const { subscription } = this;
    if (action === 'cancel') this.subscription = undefined;
    // The handle comes only once the subscribing has ended, which may be many steps later.
    const act = (handle) => {
      if (action !== 'resume') this.world.handedBack();
      handle?.[action]().catch(() => undefined);
    };
    this.#lastTold = subscription?.then(act) ?? this.#lastTold;
  }

  close(): void {
    this.closed ??= this.app.close();
  }
}
