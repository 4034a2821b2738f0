/**
 * Gives a queue another type or other arguments. A broker can do that only by deleting it, so its messages and its bindings
 * go to a holding queue meanwhile, and then come back in the same way. A message is acked only once its copy is confirmed,
 * and a binding is removed only once the other queue has it. So all the state is on the broker, and a move that was cut
 * short at any point is finished by running it again.
 */
import type { DriverConnection, TopologyAdmin } from '../../core/driver.js';
import { AmqpError, hasCode, invalidConfig, messageOf, unsupported, wrapError } from '../../core/errors.js';
import type { BindingSpec, QueueSpec } from '../../core/topology.js';
import { deadQueueSpec, holdingQueueName } from '../message/stored-format.js';
import { MAX_NAME_BYTES } from '../options/topology-options.js';
import type { Copier } from '../publishing/copier.js';
import { REAL_TIME } from '../support/clock.js';
import { adminOf } from '../topology/declarer.js';
import { dropLimitsOf, Room } from './room.js';
import { Shovel } from './shovel.js';

/** What AMQP can't tell about a broker, and its management API can. */
export interface QueueDirectory {
  /** `undefined` if there is no such queue. */
  describe(queue: string): Promise<QueueDetails | undefined>;
  /** Without that of the default exchange. */
  bindingsOf(queue: string): Promise<RemovableBinding[]>;
}

export interface QueueDetails {
  readonly type: string;
  readonly autoDelete: boolean;
  readonly singleActiveConsumer: boolean;
  /** Messages that consumers hold. It may be some seconds old, and is missing where the broker doesn't say. */
  readonly unacked: number | undefined;
}

export interface RemovableBinding extends BindingSpec {
  remove(): Promise<void>;
}

export interface QueueMoveOptions {
  /** The queue as it is to be. */
  readonly spec: QueueSpec;
  readonly retryQueues: readonly string[];
  readonly directory: QueueDirectory;
  /** How long a queue must have been idle to be deleted. Longer than `QueueDetails.unacked` can be old. */
  readonly idleMs: number;
  /** How long to wait for a queue that comes no closer to being empty. */
  readonly timeoutMs: number;
  readonly onProgress: (progress: QueueMoveProgress) => void;
}

export interface QueueMoveProgress {
  readonly from: string;
  readonly to: string;
  readonly moved: number;
  readonly left: number;
  readonly waitingFor?: string;
}

/** `unfinished`: an earlier move has left its holding queue. */
export type QueueMoveState = 'matches' | 'differs' | 'unfinished';

interface TransferOptions {
  readonly room?: Room | undefined;
  readonly onDeleted?: () => Promise<void>;
}

const MIN_RETURN_MS = 10_000;
const POLL_MS = 200;
const BACKLOG = 'its backlog';
/** A replica with the old options may declare the queue again before we do. */
const MAX_ROUNDS = 3;
const DEAD_LETTER_ROUTE = /^x-dead-letter-(exchange|routing-key)$/;
const TEMPORARY = { durable: false, exclusive: true, autoDelete: false, arguments: {} };

export class QueueMove {
  readonly #admin: TopologyAdmin;
  readonly #name: string;
  readonly #holding: string;

  constructor(
    private readonly connection: DriverConnection,
    private readonly copier: Copier,
    private readonly options: QueueMoveOptions,
  ) {
    this.#admin = adminOf(connection);
    this.#name = options.spec.name;
    this.#holding = holdingQueueName(this.#name);
  }

  /** Changes nothing. Throws if the queue can't be moved. */
  async inspect(): Promise<{ state: QueueMoveState; messages: number }> {
    const { spec, directory } = this.options;
    if (Buffer.byteLength(`${this.#holding}.lock`) > MAX_NAME_BYTES)
      throw invalidConfig(`Queue '${spec.name}': its name leaves no room for a holding queue's suffix`);
    const details = await directory.describe(spec.name);
    if ([details?.type, spec.arguments['x-queue-type']].includes('stream'))
      throw unsupported(`a stream can't be moved, since its readers would lose their places`);
    if (spec.exclusive || spec.autoDelete || details?.autoDelete)
      throw unsupported(`an exclusive or auto-delete queue goes with its consumers, and needs no move`);

    const [found, holding] = await Promise.all([spec.name, this.#holding].map((one) => this.#admin.findQueue(one)));
    const messages = (found?.messages ?? 0) + (holding?.messages ?? 0);
    if (!found && !holding) throw new AmqpError('NOT_FOUND', `There is no queue '${spec.name}' to move`);
    const state = holding ? 'unfinished' : (await this.#declare()) ? 'matches' : 'differs';
    if (state === 'differs' && messages > dropLimitsOf(spec).messages) {
      const problem = `Queue '${spec.name}' has ${messages} messages, and its new length limit would drop the oldest`;
      throw new AmqpError('PRECONDITION_FAILED', `${problem}. Let its consumers work them off first`);
    }
    return { state, messages };
  }

  /** Resolves with the number of messages that went through the holding queue. */
  async run(): Promise<number> {
    const lock = `${this.#holding}.lock`;
    await this.#admin.declareQueue({ name: lock, ...TEMPORARY }).catch((error: unknown) => {
      if (!hasCode(error, 'RESOURCE_LOCKED')) throw error;
      throw wrapError('RESOURCE_LOCKED', `Another move of queue '${this.#name}' is running`, error);
    });
    try {
      if ((await this.inspect()).state === 'matches') return 0;
      await this.#tryArguments();
      await this.#declareHolding();
      const failure = await this.#replace().catch((error: unknown) => ({ error }));
      // Also after a failure, so that traffic doesn't stay diverted.
      const moved = await this.#bringBack().catch((error: unknown) => {
        throw this.#failed(failure?.error ?? error, `Messages may wait in '${this.#holding}'; run the move again`);
      });
      if (failure) throw this.#failed(failure.error, 'The queue has its messages and bindings back');
      return moved;
    } finally {
      await this.#admin.deleteQueue(lock).catch(() => undefined);
    }
  }

  /** Creates the queue if it is missing. False if it exists with other settings. */
  #declare(): Promise<boolean> {
    return this.#admin.declareQueue(this.options.spec).then(
      () => true,
      (error: unknown) => (hasCode(error, 'TOPOLOGY_MISMATCH') ? false : Promise.reject(error as Error)),
    );
  }

  /** The old queue must not be deleted for one that the broker then refuses, or on the word of another broker's API. */
  async #tryArguments(): Promise<void> {
    const name = `${this.#holding}.test`;
    await this.#admin.deleteQueue(name);
    await this.#admin.declareQueue({ ...this.options.spec, name }).catch((error: unknown) => {
      throw this.#failed(error, 'Nothing was changed');
    });
    if (await this.options.directory.describe(name).finally(() => this.#admin.deleteQueue(name))) return;
    const problem = `the management API doesn't see a queue that was just declared, so its URL is another broker's`;
    throw this.#failed(new AmqpError('NOT_FOUND', problem), 'Nothing was changed');
  }

  async #declareHolding(): Promise<void> {
    if (await this.#admin.findQueue(this.#holding)) return;
    const { spec, directory } = this.options;
    // It is replicated if either of the other two is.
    const types = [spec.arguments['x-queue-type'], (await directory.describe(this.#name))?.type];
    const plain = deadQueueSpec('', types.includes('quorum') ? 'quorum' : 'classic');
    // For a message whose own time to live ends while it waits there.
    const deadLettering = Object.entries(spec.arguments).filter(([name]) => DEAD_LETTER_ROUTE.test(name));
    const table = { ...plain.arguments, ...Object.fromEntries(deadLettering) };
    await this.#admin.declareQueue({ ...plain, name: this.#holding, arguments: table });
  }

  async #replace(): Promise<undefined> {
    let matches = await this.#declare();
    for (let round = 0; !matches; round++) {
      if (round === MAX_ROUNDS) {
        const problem = 'a consumer keeps declaring it with the old options';
        throw new AmqpError('TOPOLOGY_MISMATCH', `${problem}; stop it, or give its queue mode: 'check'`);
      }
      await this.#transfer(this.#name, this.#holding, {
        onDeleted: async () => void (matches = await this.#declare()),
      });
    }
  }

  async #bringBack(): Promise<number> {
    const room = (await this.#declare()) ? Room.in(this.options.spec, this.#admin) : undefined;
    return this.#transfer(this.#holding, this.#name, { room });
  }

  /** Takes the messages and the bindings from one queue to the other, and deletes the first. */
  async #transfer(from: string, to: string, { room, onDeleted }: TransferOptions): Promise<number> {
    const backlog = (await this.#admin.findQueue(from))?.messages ?? 0;
    const shovel = await Shovel.start(this.connection, this.copier, from, to, room);
    try {
      // The backlog goes first, so that new messages stay behind it.
      await this.#await(from, to, shovel, (left) =>
        Promise.resolve(shovel.moved >= backlog || left + shovel.inFlight === 0 ? undefined : BACKLOG),
      );
      let busyAt = REAL_TIME.now;
      await this.#await(from, to, shovel, async (left, consumers) => {
        // A replica that reconnects binds its queue again.
        if ((await this.#divert(from, to)) || left > 0) busyAt = REAL_TIME.now;
        const isIdle = () => REAL_TIME.now - Math.max(busyAt, shovel.lastArrivalAt) >= this.options.idleMs;
        const obstacle = isIdle() ? await this.#obstacleIn(from, consumers - 1) : undefined;
        if (obstacle !== undefined || (isIdle() && shovel.inFlight === 0)) return obstacle;
        return 'messages to stop arriving; those sent straight to the queue have to pause';
      });
      const remove = () => this.#admin.deleteQueue(from).then(onDeleted);
      if (await shovel.through(remove, this.options.timeoutMs)) return shovel.moved;
      const why = messageOf(shovel.failure ?? shovel.holdUp ?? 'no confirmation came');
      throw new AmqpError('OUTCOME_UNKNOWN', `a message that reached '${from}' as it was deleted may be lost: ${why}`);
    } finally {
      await shovel.stop();
    }
  }

  /** Resolves with whether there was any binding. For a moment both queues have them, and a message may reach both. */
  async #divert(from: string, to: string): Promise<boolean> {
    const bindings = await this.options.directory.bindingsOf(from);
    for (const { source, routingKey, arguments: table } of bindings)
      await this.#admin.bind({ source, destination: to, destinationType: 'queue', routingKey, arguments: table });
    for (const binding of bindings) await binding.remove();
    return bindings.length > 0;
  }

  /** What deleting an idle queue would still lose. */
  async #obstacleIn(queue: string, otherConsumers: number): Promise<string | undefined> {
    const { directory, retryQueues } = this.options;
    const details = await directory.describe(queue);
    // The shovel may only be standing by, and then doesn't see what arrives.
    if (otherConsumers > 0 && (details?.unacked === undefined || details.singleActiveConsumer))
      return 'its consumers to stop';
    if (details?.unacked) return 'its consumers to finish the messages that they hold';
    for (const retryQueue of queue === this.#name ? retryQueues : []) {
      if (!(await this.#admin.findQueue(retryQueue))?.messages) continue;
      // A quorum queue keeps a retry that finds its queue missing.
      if ((await directory.describe(retryQueue))?.type === 'classic') return `the retries in '${retryQueue}'`;
    }
    return undefined;
  }

  /** Asks `check` what there is to wait for, until there is nothing. */
  async #await(
    from: string,
    to: string,
    shovel: Shovel,
    check: (left: number, consumers: number) => Promise<string | undefined>,
  ): Promise<void> {
    const { timeoutMs, idleMs, onProgress } = this.options;
    let best = { mark: -Infinity, at: 0 };
    for (;;) {
      const found = await this.#admin.findQueue(from);
      if (shovel.failure) throw shovel.failure;
      if (!found) throw new AmqpError('NOT_FOUND', `someone else has deleted '${from}'`);
      const { messages: left, consumers } = found;
      const wanted = await check(left, consumers);
      if (wanted === undefined) return;
      const { holdUp } = shovel;
      const waitingFor = holdUp ? `'${to}' to take messages (${holdUp})` : wanted;
      onProgress({ from, to, moved: shovel.moved, left, ...((left === 0 || holdUp !== undefined) && { waitingFor }) });
      // Under traffic, working off the backlog needn't make the queue shorter.
      const mark = wanted === BACKLOG ? shovel.moved : -left;
      if (mark > best.mark) best = { mark, at: REAL_TIME.now };
      // A short timeout must not strand messages that are on their way back.
      const isReturning = from === this.#holding && holdUp === undefined;
      const patienceMs = isReturning ? Math.max(timeoutMs, MIN_RETURN_MS) : timeoutMs;
      if (REAL_TIME.now - best.at > patienceMs + idleMs)
        throw new AmqpError('TIMEOUT', `'${from}' waited ${patienceMs} ms for ${waitingFor}`);
      await new Promise<void>((resolve) => REAL_TIME.after(POLL_MS, resolve));
    }
  }

  #failed(error: unknown, state: string): AmqpError {
    const code = error instanceof AmqpError ? error.code : 'PROTOCOL_ERROR';
    return new AmqpError(code, `Can't move queue '${this.#name}': ${messageOf(error)}. ${state}`, { cause: error });
  }
}
