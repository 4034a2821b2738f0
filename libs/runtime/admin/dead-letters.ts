import type { Delivery, DriverConnection } from '../../core/driver.js';
import { AmqpError, onCode, wrapError } from '../../core/errors.js';
import { integer, object, optional, parse } from '../../core/schema.js';
import { troubleOf, type ManagedConnection } from '../connection/managed-connection.js';
import { replayedCopy } from '../message/copies.js';
import { DEFAULT_TIMEOUT_MS } from '../message/message-factory.js';
import { deadQueueName, isDeadQueueName } from '../message/stored-format.js';
import { name } from '../options/topology-options.js';
import type { Environment } from '../pipeline/environment.js';
import type { Copier } from '../publishing/copier.js';
import { explain } from '../topology/explain.js';
import { unlessAborted, unlessStalled } from './aborting.js';
import {
  deadLetterFilter,
  originOf,
  predicateOf,
  readDeadLetter,
  type DeadLetter,
  type DeadLetterFilter,
} from './dead-letter.js';
import { countOf, Sweep, type SweepWatch } from './sweep.js';

/** Which parked messages a call is about. */
export interface DeadLetterSelection {
  /** The most messages to choose, oldest first. Default: 100 for `list`, else all. */
  limit?: number;
  /** Default: all. */
  filter?: DeadLetterFilter;
}

type Visit = (letter: DeadLetter) => Promise<void> | void;

export const DEFAULT_LIST_LIMIT = 100;
const request = object<{ queue: string; options: DeadLetterSelection }>({
  queue: name,
  options: object<DeadLetterSelection>({ limit: optional(integer(1)), filter: optional(deadLetterFilter) }),
});

/** Lists, replays and purges the parked messages of a work queue. */
export class DeadLetters {
  /** Two sweeps of one queue would each miss what the other holds, so they take turns. */
  readonly #running = new Map<string, Promise<unknown>>();

  constructor(
    private readonly managed: ManagedConnection,
    private readonly copier: Copier,
    private readonly env: Environment,
  ) {}

  async list(queue: string, options: DeadLetterSelection = {}): Promise<DeadLetter[]> {
    const letters: DeadLetter[] = [];
    await this.each(queue, options, (letter) => void letters.push(letter), {}, DEFAULT_LIST_LIMIT);
    return letters;
  }

  /** Lists without collecting, and by default all. It waits for `visit`, and resolves with their number. */
  each(queue: string, options: DeadLetterSelection, visit: Visit, watch: SweepWatch = {}, defaultLimit = Infinity) {
    return this.#sweep('list', queue, options, defaultLimit, watch, async (delivery, sweep) => {
      await visit(readDeadLetter(delivery, queue, this.env.bodies));
      await sweep.keep(delivery);
    });
  }

  /** How many are parked, without taking any. `Infinity` if the user may not ask, and 0 once `signal` aborts. */
  async count(queue: string, signal?: AbortSignal): Promise<number> {
    try {
      const counting = this.#connection().then(async (connection) =>
        (await this.#isUnused(connection, queue)) ? 0 : countOf(connection, deadQueueName(queue)),
      );
      return (await unlessAborted(counting, signal)) ?? 0;
    } catch (error) {
      throw explained(error, 'count', queue);
    }
  }

  replay(queue: string, options: DeadLetterSelection = {}, watch: SweepWatch = {}): Promise<number> {
    return this.#sweep('replay', queue, options, Infinity, watch, (delivery, sweep) =>
      sweep.move(delivery, queue, replayedCopy(delivery, { ...originOf(delivery, queue), attempts: 0 })),
    );
  }

  purge(queue: string, options: DeadLetterSelection = {}, watch: SweepWatch = {}): Promise<number> {
    return this.#sweep('purge', queue, options, Infinity, watch, (delivery, sweep) => sweep.drop(delivery));
  }

  /** Calls `act` for each chosen message, and resolves with their number. */
  async #sweep(
    verb: string,
    queue: string,
    given: DeadLetterSelection,
    defaultLimit: number,
    watch: SweepWatch,
    act: (delivery: Delivery, sweep: Sweep) => Promise<void> | void,
  ): Promise<number> {
    const { options } = parse(request, { queue, options: given }, `Can't ${verb} parked messages`);
    const { limit = defaultLimit, filter } = options;
    const wanted = filter && predicateOf(filter);
    const dead = deadQueueName(queue);
    let chosen = 0;

    const { signal } = watch;
    const turn = this.#running.get(queue) ?? Promise.resolve();
    const run = async (): Promise<number> => {
      const connection = await unlessAborted(
        turn.then(() => this.#connection()),
        signal,
      );
      if (connection === undefined || signal?.aborted) return 0;
      if ((await unlessAborted(this.#isUnused(connection, queue), signal)) ?? true) return 0;
      // The broker does this in one step, where a sweep takes a round trip for each message.
      const purgesAll = verb === 'purge' && !wanted && limit === Infinity;
      if (purgesAll && connection.topology) return unlessStalled(connection.topology.purgeQueue(dead), signal);
      const sweep = await Sweep.open(connection, dead, this.copier, watch);
      await sweep.run(
        () => chosen >= limit,
        (delivery) => {
          if (wanted && !wanted(readDeadLetter(delivery, queue, this.env.bodies))) return sweep.keep(delivery);
          chosen++;
          return act(delivery, sweep);
        },
      );
      return chosen;
    };
    const sweeping = run();
    // An aborted call may end before its turn, and the next one must still wait for the earlier ones.
    const over: Promise<unknown> = Promise.allSettled([turn, sweeping]).then(
      () => this.#running.get(queue) === over && this.#running.delete(queue),
    );
    this.#running.set(queue, over);
    try {
      return await sweeping;
    } catch (error) {
      throw explained(error, verb, queue);
    }
  }

  /** Whether the work queue is there, and its dead queue has yet to be declared on demand. */
  async #isUnused({ topology }: DriverConnection, queue: string): Promise<boolean> {
    if (this.env.options.sideQueues?.declare !== 'onDemand' || !topology) return false;
    const exists = (one: string) => topology.findQueue(one).then(Boolean, onCode('ACCESS_REFUSED', true));
    // A name that ends in '.dead' is more likely a slip, which the error explains.
    return !isDeadQueueName(queue) && !(await exists(deadQueueName(queue))) && exists(queue);
  }

  async #connection(): Promise<DriverConnection> {
    const { managed } = this;
    managed.start();
    await this.env.changes.until(() => managed.current !== undefined || managed.ended, DEFAULT_TIMEOUT_MS);
    if (managed.current) return managed.current;
    if (managed.ended) throw new AmqpError('CLOSED', 'The connection is closed');
    throw wrapError('CONNECT_FAILED', `${DEFAULT_TIMEOUT_MS} ms passed${troubleOf(managed)}`, managed.error);
  }
}

function explained(error: unknown, verb: string, queue: string): unknown {
  if (!(error instanceof AmqpError)) return error;
  return explain(error, `Queue '${queue}'`, `${verb} the messages in '${deadQueueName(queue)}'`, {
    NOT_FOUND: `Give the work queue's name, without '.dead'`,
    ACCESS_REFUSED: `The user needs read permission on it and, to replay, write on the default exchange (amq.default)`,
  });
}
