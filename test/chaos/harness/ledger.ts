/** Numbers a scenario's messages and accounts for each. It reads the broker with amqplib, not with the code under test. */
import amqplib from 'amqplib';
import type { AmqpPublisher, PublishOptions } from 'nestjs-amqp-kit';
import { until } from '../../support/wait.js';

export const MIN_MESSAGES = 5_000;
/** Failures that promise that the broker doesn't have the message. */
const NEVER_SENT = ['NOT_SENT', 'BUFFER_FULL'];
const TICK_MS = 10;
const MAX_UNSETTLED = 500;

export interface Numbered {
  n: number;
}

export interface Route {
  exchange: string;
  queue: string;
  retryDelaysMs: readonly number[];
}

export interface Accounts {
  published: number;
  /** By error code. */
  failed: Record<string, number>;
  parked: number[];
  /** Neither handled nor parked, but still with the broker. */
  queued: number[];
  /** Every appearance of a message after its first. */
  duplicates: number;
  /** Confirmed, and nowhere to be found. */
  lost: number[];
}

interface Closing {
  url: string;
  /** Ends the consumers, so that whatever they hold shows in the queue. */
  stop: () => Promise<unknown>;
  /** Brings `handled` up to date. */
  refresh?: () => void;
  /** Messages that the fault itself destroys. */
  destroyed?: ReadonlySet<number>;
  /** How long nothing may turn up before the rest is looked for in the queues. */
  patienceMs?: number;
}

export class Ledger {
  /** By number: `pending`, `confirmed` or an error's code. */
  readonly outcomes: string[] = [];
  /** Numbers, in the order in which their handlers finished. */
  readonly handled: number[] = [];
  unsettled = 0;

  constructor(readonly route: Route) {}

  /** Resolves with the outcome. */
  publish(
    publisher: AmqpPublisher,
    { exchange = this.route.exchange, padding = '', options = undefined as PublishOptions | undefined } = {},
  ): Promise<string> {
    const n = this.outcomes.push('pending') - 1;
    const settle = (outcome: string) => {
      this.unsettled--;
      return (this.outcomes[n] = outcome);
    };
    this.unsettled++;
    return publisher.publish(exchange, 'numbered', { n, padding }, options).then(
      () => settle('confirmed'),
      (error) => settle(error.code),
    );
  }

  /** Publishes `total` messages at once, and resolves with their numbers when all have settled. */
  async publishMany(publisher: AmqpPublisher, total = MIN_MESSAGES): Promise<number[]> {
    const numbers = Array.from({ length: total }, (_, index) => this.outcomes.length + index);
    await Promise.all(numbers.map(() => this.publish(publisher)));
    return numbers;
  }

  /** Publishes steadily while `faults` runs, and on until there are enough messages. */
  async amidTraffic<T>(publisher: AmqpPublisher, faults: () => Promise<T>, perSecond = 1_500): Promise<T> {
    const timer = setInterval(() => {
      for (let left = (perSecond * TICK_MS) / 1000; left > 0 && this.unsettled < MAX_UNSETTLED; left--) {
        void this.publish(publisher);
      }
    }, TICK_MS);
    try {
      const result = await faults();
      await until(() => this.outcomes.length >= MIN_MESSAGES, 'enough messages', 120_000);
      return result;
    } finally {
      clearInterval(timer);
    }
  }

  /** Resolves once `more` further messages have been handled. */
  async progress(more: number): Promise<void> {
    const goal = this.handled.length + more;
    await until(() => this.handled.length >= goal, `${more} more messages to be handled`, 90_000);
  }

  /** Closes the books, and fails unless every publish has settled truthfully and no confirmed message is missing. */
  async account({ url, stop, refresh, destroyed, patienceMs = 30_000 }: Closing): Promise<Accounts> {
    await until(() => this.unsettled === 0, 'every publish to settle', 60_000);
    const { queue, retryDelaysMs } = this.route;
    const parked: number[] = [];
    const left: number[] = [];
    const missingFrom = (...places: number[][]) => {
      const found = new Set(places.flat());
      return this.#numbersWith('confirmed').filter((n) => !found.has(n) && !destroyed?.has(n));
    };

    const connection = await amqplib.connect(url, { noDelay: true });
    try {
      const channels = await Promise.all(Array.from({ length: 16 }, () => connection.createChannel()));
      await whileShrinking(patienceMs, async () => {
        await takeAll(channels, `${queue}.dead`, parked);
        refresh?.();
        return missingFrom(this.handled, parked).length;
      });
      await stop();
      refresh?.();
      await takeAll(channels, `${queue}.dead`, parked);
      for (const delayMs of retryDelaysMs) await takeAll(channels, `${queue}.retry.${delayMs}`, left);
      await takeAll(channels, queue, left);
    } finally {
      await connection.close();
    }

    const appearances = [...this.handled, ...parked, ...left];
    const failed = {};
    for (const outcome of this.outcomes) if (outcome !== 'confirmed') failed[outcome] = (failed[outcome] ?? 0) + 1;
    const lost = missingFrom(appearances);
    const phantoms = appearances.filter((n) => NEVER_SENT.includes(this.outcomes[n]));
    expect({ lost, phantoms }).toEqual({ lost: [], phantoms: [] });
    expect(this.outcomes.length).toBeGreaterThanOrEqual(MIN_MESSAGES);
    return {
      published: this.outcomes.length,
      failed,
      parked,
      queued: missingFrom(this.handled, parked),
      duplicates: appearances.length - new Set(appearances).size,
      lost,
    };
  }

  #numbersWith(outcome: string): number[] {
    return [...this.outcomes.keys()].filter((n) => this.outcomes[n] === outcome);
  }
}

/** Resolves when `measure` gives 0, or hasn't changed for `patienceMs`. */
async function whileShrinking(patienceMs: number, measure: () => Promise<number>): Promise<void> {
  let last = { size: Infinity, at: 0 };
  for (let size = await measure(); size > 0; size = await measure()) {
    if (size < last.size) last = { size, at: performance.now() };
    else if (performance.now() - last.at > patienceMs) return;
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
}

/** Gets overlap, since each is a round trip and, on a quorum queue, a write to disk. */
async function takeAll(channels, queue: string, numbers: number[]): Promise<void> {
  const takeOne = async (channel) => {
    const message = await channel.get(queue, { noAck: true });
    return message && numbers.push(JSON.parse(message.content).n);
  };
  if ((await channels[0].checkQueue(queue)).messageCount === 0) return;
  await Promise.all(
    channels.map(async (channel) => {
      while (await takeOne(channel));
    }),
  );
}
