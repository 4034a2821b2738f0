import { readDepth, retryQueuesOf } from '../../runtime/index.js';
import type { Plan, QueueConsumer, QueueDepth, QueuePlan, Runtime } from '../../runtime/index.js';
import { HttpError } from '../http/messages.js';
import type { QueueRef } from '../protocol.js';

export const NOT_CONNECTED = 'There is no connection to the broker';
const BY_NAME = new Intl.Collator('en', { numeric: true });

/** A connection that the console shows. */
export interface WatchedConnection {
  readonly name: string;
  readonly runtime: Runtime;
  /** For a runtime that only looks on: the plan of the app, and any other queues by name, and then its temporary ones. */
  readonly remote?: { readonly plan: Plan; readonly queues: readonly string[] };
}

/** One queue with all its handlers. A stream has a plan and a consumer for each. */
export class WatchedQueue {
  readonly plans: QueuePlan[] = [];
  readonly consumers: QueueConsumer[] = [];

  constructor(
    readonly connection: WatchedConnection,
    readonly id: string,
    /** On the broker. Empty for a temporary queue that isn't declared, or not by this process. */
    readonly name: string,
    readonly kind: string | undefined,
  ) {}

  get ref(): QueueRef {
    return { connection: this.connection.name, queue: this.id };
  }

  get key(): string {
    return JSON.stringify([this.connection.name, this.id]);
  }

  get label(): string {
    return this.kind === 'temporary' ? `${this.plans[0]?.defaultHandler.name ?? this.id} (temporary)` : this.name;
  }

  /** Another app may consume a queue that has no handler here, and park its messages. */
  get parks(): boolean {
    if (this.plans.length === 0) return this.kind !== 'stream' && this.kind !== 'temporary';
    return this.plans.some(({ handlers }) => handlers.some(({ failure }) => failure.end === 'park'));
  }

  /** The package's own handlers, such as the one that sends delayed messages on, are not the user's to pause. */
  get isPausable(): boolean {
    const { health, env } = this.connection.runtime;
    if (this.consumers.length === 0 || health.draining || env.options.consume === false) return false;
    return this.plans.every(({ defaultHandler }) => !defaultHandler.internal);
  }

  /** Fails at once where the runtime's own `depth` would wait for a connection. */
  async depth(): Promise<QueueDepth> {
    const { runtime } = this.connection;
    if (this.name === '') throw new Error('A temporary queue can be counted only by the process that has declared it');
    const connection = runtime.supervisor.consuming.current;
    if (connection === undefined) throw new Error(NOT_CONNECTED);
    return readDepth(connection, this.name, retryQueuesOf(this.name, this.plans, runtime.env.options));
  }
}

export function planOf({ runtime, remote }: WatchedConnection): Plan {
  const queues = runtime.consumers.all.map(({ plan }) => plan);
  return remote?.plan ?? { shared: runtime.supervisor.shared.slice, queues };
}

/** The app's work queues by name. */
export function queuesOf(connection: WatchedConnection): WatchedQueue[] {
  const { shared, queues: plans } = planOf(connection);
  const found = new Map<string, WatchedQueue>();
  const add = ({ id, spec }: QueuePlan['queue'], name = spec.name): WatchedQueue => {
    const type = spec.arguments['x-queue-type'];
    const kind = spec.name === '' ? 'temporary' : typeof type === 'string' ? type : undefined;
    const queue = found.get(id) ?? new WatchedQueue(connection, id, name, kind);
    found.set(id, queue);
    return queue;
  };
  for (const plan of plans) {
    const consumer = connection.runtime.consumers.find(plan.defaultHandler.name);
    const queue = add(plan.queue, consumer?.queue);
    queue.plans.push(plan);
    if (consumer) queue.consumers.push(consumer);
  }
  for (const declaration of shared.queues) if (declaration.role === 'work') add(declaration);
  for (const name of connection.remote?.queues ?? [])
    if (!found.has(name)) found.set(name, new WatchedQueue(connection, name, name, undefined));
  const rankOf = ({ kind }: WatchedQueue) => Number(kind === 'temporary');
  return [...found.values()].sort((a, b) => rankOf(a) - rankOf(b) || BY_NAME.compare(a.label, b.label));
}

/** The console works only on the queues that it shows, whatever else the broker's user may touch. */
export function findQueue(connections: readonly WatchedConnection[], { connection, queue }: QueueRef): WatchedQueue {
  const candidates = connections.filter(({ name }) => name === connection).flatMap(queuesOf);
  const found = candidates.find(({ id }) => id === queue);
  if (found) return found;
  throw new HttpError(404, `The connection '${connection}' has no queue '${queue}'`);
}
