import type { Delivery, DriverConnection } from '../../core/driver.js';
import { AmqpError, invalidConfig, onCode } from '../../core/errors.js';
import { object, parse, type Schema } from '../../core/schema.js';
import type { ManagedConnection } from '../connection/managed-connection.js';
import { replayedCopy } from '../message/copies.js';
import { deadQueueName, deadQueueSpec, isDeadQueueName } from '../message/stored-format.js';
import { sideQueueTypeOf } from '../options/runtime-options.js';
import { name } from '../options/topology-options.js';
import type { Environment } from '../pipeline/environment.js';
import type { Copier } from '../publishing/copier.js';
import { DEFAULT_EXCHANGE, explain } from '../topology/explain.js';
import { unlessAborted, unlessStalled } from './aborting.js';
import { awaitConnection } from './admin-connection.js';
import { CopyWindow } from './copy-window.js';
import { originOf, predicateOf, readDeadLetter, type DeadLetter } from './dead-letter.js';
import { edited } from './edit.js';
import { ErrorGroups, type DeadLetterGroup } from './error-groups.js';
import type { ImportedMessage } from './import-line.js';
import { Pacer } from './pacer.js';
import { countOf } from './precautions.js';
import { ProgressReporter } from './progress.js';
import { deadLetterOptions, replayOptions, type DeadLetterOptions, type ReplayOptions } from './selection.js';
import { Sweep } from './sweep.js';

type Visit = (letter: DeadLetter) => Promise<void> | void;

/** A chosen message, and the sweep that holds it. */
interface Chosen {
  readonly delivery: Delivery;
  readonly sweep: Sweep;
  /** Reads it, once. */
  readonly letter: () => DeadLetter;
  /** Counts it as listed, replayed or purged. */
  readonly done: () => void;
}

/** For the command line: called when all that is left to do is to hand back the messages that stay. */
type OnHandBack = () => void;

export const DEFAULT_LIST_LIMIT = 100;
/** A message that was taken ahead of its turn must not wait until the consumer timeout, however slow an edit is. */
const READ_AHEAD_WITH_EDIT = 250;
const READ_AHEAD_SECONDS = 10;
const MIN_READ_AHEAD = 8;

/** Lists, sums up, replays and purges the parked messages of a work queue. */
export class DeadLetters {
  /** Two sweeps of one queue would each miss what the other holds, so they take turns. */
  readonly #running = new Map<string, Promise<unknown>>();

  constructor(
    private readonly managed: ManagedConnection,
    private readonly copier: Copier,
    private readonly env: Environment,
  ) {}

  async list(queue: string, given: DeadLetterOptions = {}): Promise<DeadLetter[]> {
    const letters: DeadLetter[] = [];
    const options = { limit: DEFAULT_LIST_LIMIT, ...checked(deadLetterOptions, 'list', queue, given) };
    await this.each(queue, options, (letter) => void letters.push(letter));
    return letters;
  }

  /** Lists without collecting, and by default all. It waits for `visit`, and resolves with their number. */
  async each(queue: string, given: DeadLetterOptions, visit: Visit, onHandBack?: OnHandBack): Promise<number> {
    const options = checked(deadLetterOptions, 'list', queue, given);
    return this.#sweep('list', queue, { ...options, onHandBack }, async ({ delivery, sweep, letter, done }) => {
      await visit(letter());
      done();
      await sweep.keep(delivery);
    });
  }

  async summary(queue: string, options: DeadLetterOptions = {}, onHandBack?: OnHandBack): Promise<DeadLetterGroup[]> {
    const groups = new ErrorGroups();
    await this.each(queue, options, (letter) => groups.add(letter), onHandBack);
    return groups.groups;
  }

  /** How many are parked, without taking any. `Infinity` if the user may not ask, and 0 once `signal` aborts. */
  async count(queue: string, signal?: AbortSignal): Promise<number> {
    try {
      const counting = awaitConnection(this.managed, this.env.changes).then(async (connection) =>
        (await this.#isUnused(connection, queue)) ? 0 : countOf(connection, deadQueueName(queue)),
      );
      return (await unlessAborted(counting, signal)) ?? 0;
    } catch (error) {
      throw explained(error, 'count', queue);
    }
  }

  async replay(queue: string, given: ReplayOptions = {}, onHandBack?: OnHandBack): Promise<number> {
    const options = checked(replayOptions, 'replay', queue, given);
    const { ratePerSecond, edit, signal } = options;
    const pacer = ratePerSecond === undefined ? undefined : new Pacer(ratePerSecond, signal);
    return this.#sweep('replay', queue, { ...options, onHandBack }, async ({ delivery, sweep, letter, done }) => {
      const changes = edit && (await unlessAborted(Promise.resolve(edit(letter())), signal));
      const message = edit ? edited(delivery, changes, this.env.bodies) : delivery;
      if (pacer) await pacer.turn();
      if (signal?.aborted) return sweep.keep(delivery);
      const properties = replayedCopy(message, { ...originOf(delivery, queue), attempts: 0 });
      return sweep.move(delivery, { queue, body: message.body, properties }, done);
    });
  }

  async purge(queue: string, given: DeadLetterOptions = {}, onHandBack?: OnHandBack): Promise<number> {
    const options = checked(deadLetterOptions, 'purge', queue, given);
    refuseMissingIds(given.filter);
    return this.#sweep('purge', queue, { ...options, onHandBack }, ({ delivery, done }) => {
      delivery.settle('accept');
      done();
    });
  }

  /** Parks messages from an export file, behind those that are there. `onParked` hears of each that is confirmed. */
  async import<T extends ImportedMessage>(
    queue: string,
    messages: AsyncIterable<T>,
    onParked: (message: T) => void,
    signal?: AbortSignal,
  ): Promise<void> {
    const dead = deadQueueName(queue);
    const copies = new CopyWindow(this.copier, signal);
    try {
      const connection = await unlessAborted(awaitConnection(this.managed, this.env.changes), signal);
      if (connection === undefined) return;
      if (await this.#isUnused(connection, queue))
        await connection.topology?.declareQueue(deadQueueSpec(queue, sideQueueTypeOf(this.env.options)));
      await countOf(connection, dead);
      for await (const message of messages) {
        if (copies.failure ?? signal?.aborted) break;
        const copy = { queue: dead, body: message.body, properties: [message.properties] };
        await copies.send(copy, (error) => void (error ?? onParked(message)));
      }
      await copies.flush();
      if (copies.failure) throw copies.failure;
    } catch (error) {
      await copies.flush();
      throw explained(error, 'add to', queue);
    }
  }

  /** Calls `act` for each chosen message, and resolves with the number that it called `done` for. */
  #sweep(
    verb: string,
    queue: string,
    options: ReplayOptions & { onHandBack: OnHandBack | undefined },
    act: (chosen: Chosen) => Promise<void> | void,
  ): Promise<number> {
    const { limit = Infinity, filter, signal, onProgress, onHandBack } = options;
    const matches = filter && predicateOf(filter);
    const dead = deadQueueName(queue);
    const progress = new ProgressReporter(onProgress);
    const done = () => void progress.count++;
    let chosen = 0;

    return this.#inTurn(verb, queue, signal, async (connection) => {
      // The broker does this in one step.
      if (verb === 'purge' && !matches && limit === Infinity && connection.topology) {
        progress.count = await unlessStalled(connection.topology.purgeQueue(dead), signal);
        progress.onRead(progress.count, progress.count);
        return progress.finish();
      }
      await new Sweep(connection, dead, this.copier, {
        signal,
        onHandBack,
        readAhead: readAheadFor(options),
        wanted: () => (matches && chosen < limit ? Infinity : limit - chosen),
        onTaken: (taken, total) => progress.onRead(taken, total),
        visit: (delivery, sweep) => {
          let read: DeadLetter | undefined;
          const letter = () => (read ??= readDeadLetter(delivery, queue, this.env.bodies));
          if (matches && !matches(letter())) return sweep.keep(delivery);
          chosen++;
          return act({ delivery, sweep, letter, done });
        },
      }).run();
      return progress.finish();
    });
  }

  /** Runs `work` after the earlier calls on the queue. Resolves with 0 if there is no dead queue yet, or after an abort. */
  async #inTurn(
    verb: string,
    queue: string,
    signal: AbortSignal | undefined,
    work: (connection: DriverConnection) => Promise<number>,
  ): Promise<number> {
    const turn = this.#running.get(queue) ?? Promise.resolve();
    const run = async (): Promise<number> => {
      const connecting = turn.then(() => awaitConnection(this.managed, this.env.changes));
      const connection = await unlessAborted(connecting, signal);
      if (connection === undefined || signal?.aborted) return 0;
      return ((await unlessAborted(this.#isUnused(connection, queue), signal)) ?? true) ? 0 : work(connection);
    };
    const running = run();
    // An aborted call may end before its turn, and the next one must still wait for the earlier ones.
    const over: Promise<unknown> = Promise.allSettled([turn, running]).then(
      () => this.#running.get(queue) === over && this.#running.delete(queue),
    );
    this.#running.set(queue, over);
    try {
      return await running;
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
}

function readAheadFor({ ratePerSecond = Infinity, edit }: ReplayOptions): number {
  const byRate = Math.max(MIN_READ_AHEAD, Math.ceil(ratePerSecond * READ_AHEAD_SECONDS));
  return Math.min(byRate, edit ? READ_AHEAD_WITH_EDIT : Infinity);
}

/** A group may have no id, and a search may find no message. Read as "any", that would delete them all. */
function refuseMissingIds(filter: DeadLetterOptions['filter']): void {
  for (const [key, value] of Object.entries(filter ?? {})) {
    if (value === undefined && (key === 'group' || key === 'fingerprint'))
      throw invalidConfig(`Can't purge parked messages: filter.${key} is undefined, which would choose them all`);
  }
}

function checked<T>(schema: Schema<T>, verb: string, queue: string, options: T): T {
  const request = object<{ queue: string; options: T }>({ queue: name, options: schema });
  return parse(request, { queue, options }, `Can't ${verb} parked messages`).options;
}

function explained(error: unknown, verb: string, queue: string): unknown {
  if (!(error instanceof AmqpError)) return error;
  return explain(error, `Queue '${queue}'`, `${verb} the messages in '${deadQueueName(queue)}'`, {
    NOT_FOUND: `Give the work queue's name, without '.dead'`,
    ACCESS_REFUSED: `The user needs read permission on it and, to replay or import, write on ${DEFAULT_EXCHANGE}`,
  });
}
