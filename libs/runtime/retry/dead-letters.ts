import type { Delivery, DriverConnection } from '../../core/driver.js';
import { AmqpError, wrapError } from '../../core/errors.js';
import { integer, object, optional, parse } from '../../core/schema.js';
import type { Environment } from '../environment.js';
import { name } from '../options/topology-options.js';
import { DEFAULT_TIMEOUT_MS } from '../publishing/composer.js';
import { troubleOf } from '../publishing/failures.js';
import { explain } from '../supervisor/explain.js';
import type { Link } from '../supervisor/link.js';
import type { Copier } from './copier.js';
import { replayDrafts } from './copies.js';
import {
  deadLetterFilter,
  originOf,
  predicateOf,
  readDeadLetter,
  type DeadLetter,
  type DeadLetterFilter,
} from './dead-letter.js';
import { deadQueueName } from './format.js';
import { Sweep } from './sweep.js';

export interface DeadLetterSelection {
  /** The most messages to choose, oldest first. Default: 100 for `list`, else all. */
  limit?: number;
  filter?: DeadLetterFilter;
}

const DEFAULT_LIST_LIMIT = 100;
const request = object<{ queue: string; options: DeadLetterSelection }>({
  queue: name,
  options: object<DeadLetterSelection>({ limit: optional(integer(1)), filter: optional(deadLetterFilter) }),
});

/** Lists, replays and purges the parked messages of a work queue. */
export class DeadLetters {
  /** Two sweeps of one queue would each miss what the other holds, so they take turns. */
  readonly #turns = new Map<string, Promise<unknown>>();

  constructor(
    private readonly link: Link,
    private readonly copier: Copier,
    private readonly env: Environment,
  ) {}

  async list(queue: string, options: DeadLetterSelection = {}): Promise<DeadLetter[]> {
    const letters: DeadLetter[] = [];
    await this.#sweep('list', queue, options, DEFAULT_LIST_LIMIT, (delivery, sweep) => {
      letters.push(readDeadLetter(delivery, queue, this.env.bodies));
      return sweep.keep(delivery);
    });
    return letters;
  }

  replay(queue: string, options: DeadLetterSelection = {}): Promise<number> {
    return this.#sweep('replay', queue, options, Infinity, (delivery, sweep) =>
      sweep.move(delivery, queue, replayDrafts(delivery, { ...originOf(delivery, queue), attempts: 0 })),
    );
  }

  purge(queue: string, options: DeadLetterSelection = {}): Promise<number> {
    return this.#sweep('purge', queue, options, Infinity, (delivery, sweep) => sweep.drop(delivery));
  }

  /** Calls `act` for each chosen message, and resolves with their number. */
  async #sweep(
    verb: string,
    queue: string,
    given: DeadLetterSelection,
    defaultLimit: number,
    act: (delivery: Delivery, sweep: Sweep) => Promise<void> | void,
  ): Promise<number> {
    const { limit = defaultLimit, filter } = parse(
      request,
      { queue, options: given },
      `Can't ${verb} parked messages`,
    ).options;
    const wanted = filter && predicateOf(filter);
    const dead = deadQueueName(queue);
    let chosen = 0;

    const run = async (): Promise<number> => {
      const sweep = await Sweep.open(await this.#connection(), dead, this.copier);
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
    const turn = (this.#turns.get(queue) ?? Promise.resolve()).then(run, run);
    this.#turns.set(queue, turn);
    try {
      return await turn;
    } catch (error) {
      if (!(error instanceof AmqpError)) throw error;
      throw explain(error, `Queue '${queue}'`, `${verb} the messages in '${dead}'`, {
        NOT_FOUND: `Give the work queue's name, without '.dead'`,
        ACCESS_REFUSED: `The user needs read permission on it and, to replay, write on the default exchange (amq.default)`,
      });
    } finally {
      if (this.#turns.get(queue) === turn) this.#turns.delete(queue);
    }
  }

  async #connection(): Promise<DriverConnection> {
    const { link } = this;
    link.start();
    await this.env.changes.until(() => link.connection !== undefined || link.ended, DEFAULT_TIMEOUT_MS);
    if (link.connection) return link.connection;
    if (link.ended) throw new AmqpError('CLOSED', 'The connection is closed');
    throw wrapError('CONNECT_FAILED', `${DEFAULT_TIMEOUT_MS} ms passed${troubleOf(link)}`, link.error);
  }
}
