/** The figures of the overview. Nothing here takes a message. */
import { AmqpError, messageOf } from '../../core/errors.js';
import type { AmqpOutbox } from '../../outbox/outbox.js';
import { reasonOf } from '../../outbox/tables/tables.js';
import { within, type SubscriptionStats } from '../../runtime/index.js';
import type { ConnectionView, Depth, OutboxView, Overview, QueueView, Reading } from '../protocol.js';
import { History } from './history.js';
import { Poller } from './poller.js';
import { NOT_CONNECTED, queuesOf, type WatchedConnection, type WatchedQueue } from './watched.js';

const DEPTH_FRESH_MS = 1_500;
const DEPTH_TIMEOUT_MS = 5_000;
const DEPTHS_AT_ONCE = 4;
const OUTBOX_FRESH_MS = 4_000;
const MAX_OUTBOX_ROWS = 50;
const MAX_OUTBOX_ERROR_LENGTH = 500;

export type Outbox = Pick<AmqpOutbox, 'stats' | 'failed' | 'retry' | 'discard'>;

export class Figures {
  readonly history = new History();

  #depths = new Map<string, Reading<Depth>>();
  #countedAt: number | undefined;
  /** How many sweeps run on each queue, and how many have ever ended. */
  readonly #sweeps = new Map<string, { running: number; ended: number }>();
  #outbox: Reading<OutboxView> = {};
  readonly #pollers = [
    new Poller(DEPTH_FRESH_MS, () => this.#readDepths()),
    new Poller(OUTBOX_FRESH_MS, () => this.#readOutbox()),
  ];

  constructor(
    private readonly connections: () => readonly WatchedConnection[],
    private readonly outbox: Outbox | undefined,
  ) {}

  expire(): void {
    for (const poller of this.#pollers) poller.expire();
  }

  /** The broker doesn't count what a sweep holds. So that nothing seems to vanish, the last count stands until it ends. */
  async during<T>({ key }: WatchedQueue, sweep: Promise<T>): Promise<T> {
    const sweeps = this.#sweeps.get(key) ?? { running: 0, ended: 0 };
    this.#sweeps.set(key, sweeps);
    sweeps.running++;
    return sweep.finally(() => {
      sweeps.running--;
      sweeps.ended++;
      this.expire();
    });
  }

  async read(): Promise<Pick<Overview, 'countedAt' | 'sampledAt' | 'connections' | 'queues' | 'outbox'>> {
    await Promise.all(this.#pollers.map((poller) => poller.refresh()));
    return {
      countedAt: this.#countedAt,
      sampledAt: this.history.sampledAt,
      connections: this.connections().map(connectionView),
      queues: this.connections().flatMap((connection) => {
        const { subscriptions } = connection.runtime.health;
        return queuesOf(connection).map((queue) => this.#queueView(queue, subscriptions));
      }),
      outbox: this.outbox && this.#outbox,
    };
  }

  #queueView(queue: WatchedQueue, subscriptions: Record<string, SubscriptionStats>): QueueView {
    const { key, label, kind, parks, plans, consumers } = queue;
    const handlers = plans
      .flatMap((plan) => plan.handlers)
      .map(({ name, failure, concurrency }) => ({
        name,
        concurrency,
        retryDelaysMs: failure.delaysMs,
        stats: consumers.length > 0 ? subscriptions[name] : undefined,
      }));
    const { current, error } = queue.connection.runtime.supervisor.consuming;
    const depth = !current && error ? { error: NOT_CONNECTED } : (this.#depths.get(key) ?? {});
    const rates = this.history.ratesOf(key);
    return { ...queue.ref, label, kind, parks, depth, handlers, control: controlOf(queue), rates };
  }

  async #readDepths(): Promise<void> {
    await Promise.all(this.connections().map(openForCounting));
    const queues = this.connections().flatMap(queuesOf);
    this.#depths = new Map(queues.map(({ key }) => [key, this.#depths.get(key) ?? {}]));
    const silent = new Set<WatchedConnection>();
    const count = async (queue: WatchedQueue): Promise<Depth> => {
      const late = () => {
        silent.add(queue.connection);
        return new AmqpError('TIMEOUT', `The broker didn't answer within ${DEPTH_TIMEOUT_MS} ms`);
      };
      if (silent.has(queue.connection)) throw late();
      const endedBefore = this.#sweeps.get(queue.key)?.ended ?? 0;
      const depth = await within(queue.depth(), DEPTH_TIMEOUT_MS, undefined, late, { keepsProcessAlive: false });
      const { running = 0, ended = 0 } = this.#sweeps.get(queue.key) ?? {};
      const lastParked = running > 0 || ended > endedBefore ? this.#depths.get(queue.key)?.value?.parked : undefined;
      return { ...depth, parked: Math.max(depth.parked, lastParked ?? 0) };
    };
    const pending = queues.values();
    const work = async () => {
      for (const queue of pending) this.#depths.set(queue.key, await readingOf(count(queue), messageOf));
    };
    await Promise.all(Array.from({ length: DEPTHS_AT_ONCE }, work));
    this.#countedAt = Date.now();
  }

  async #readOutbox(): Promise<void> {
    const read = async (outbox: Outbox): Promise<OutboxView> => {
      const stats = await outbox.stats();
      const failed = stats.failed > 0 ? await outbox.failed({ limit: MAX_OUTBOX_ROWS }) : [];
      const rows = failed.map(({ error, failedAt, ...row }) => ({
        ...row,
        error: error.slice(0, MAX_OUTBOX_ERROR_LENGTH),
        failedAt: failedAt.getTime(),
      }));
      return { ...stats, rows };
    };
    if (this.outbox) this.#outbox = await readingOf(read(this.outbox), reasonOf);
  }
}

function readingOf<T>(work: Promise<T>, describe: (error: unknown) => string): Promise<Reading<T>> {
  return work.then(
    (value) => ({ value }),
    (error: unknown) => ({ error: describe(error) }),
  );
}

/** An app that only publishes has not opened the consuming connection, which is the one that an alarm doesn't block. */
async function openForCounting({ runtime }: WatchedConnection): Promise<void> {
  const { consuming } = runtime.supervisor;
  if (consuming.started) return;
  consuming.start();
  await runtime.env.changes.until(() => Boolean(consuming.current ?? consuming.error), DEPTH_TIMEOUT_MS);
}

function controlOf({ consumers, isPausable }: WatchedQueue): QueueView['control'] {
  if (!isPausable) return undefined;
  return consumers.some(({ awaitsResume }) => awaitsResume) ? 'resume' : 'pause';
}

function connectionView({ name, runtime }: WatchedConnection): ConnectionView {
  const { status, reconnects, publishes, buffer } = runtime.stats();
  const { problems, notices } = runtime.health;
  const { consuming } = runtime.supervisor;
  return {
    name,
    status,
    reachable: consuming.current !== undefined || !(consuming.error ?? consuming.ended),
    broker: consuming.broker,
    problems,
    notices,
    reconnects,
    confirmed: publishes.confirmed,
    failed: Object.values(publishes.failed).reduce((sum, count) => sum + count, 0),
    buffered: buffer.messages,
  };
}
