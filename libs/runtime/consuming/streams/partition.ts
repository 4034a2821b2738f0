import type { DriverConnection } from '../../../core/driver.js';
import { AmqpError, invalidConfig, messageOf } from '../../../core/errors.js';
import { startOfAge, type OffsetStore, type StreamPosition } from '../../../core/stream.js';
import { offsetOf, positionOf, type StreamReadOptions } from '../../options/stream-options.js';
import type { Log } from '../../support/log.js';
import { within } from '../../support/promises.js';
import { Cursor } from './cursor.js';
import { readTail } from './tail.js';

const STORE_TIMEOUT_MS = 10_000;
/** How long a stream may stay silent before an offset is taken to lie beyond its end. */
const OUT_OF_RANGE_WAIT_MS = 4_000;
/** How long a start at `'next'` spends on learning where that is. */
const FIND_END_WAIT_MS = 250;
/** The offset of a reader that began on an empty stream and has finished nothing. */
const BEFORE_FIRST = -1n;

/** The stored offset is past the end of the stream. Retrying can't fix that, and reading on would skip messages. */
export class OffsetOutOfRange extends AmqpError {}

/** One reader's offset in one stream, kept across receivers and restarts. */
export class Partition {
  readonly cursor = new Cursor();

  /** The time that an age such as '1h' meant at the first attach. It is used until something has been delivered. */
  #startTime: StreamPosition | undefined;
  #loaded = false;
  #attaches = 0;
  #saved: bigint | undefined;
  #saving: Promise<void> | undefined;

  constructor(
    readonly stream: string,
    private readonly owner: string,
    private readonly options: StreamReadOptions,
    private readonly log: Log,
  ) {}

  /** Where a new receiver starts. Throws `OffsetOutOfRange`. */
  async attach(connection: DriverConnection, store: OffsetStore | undefined): Promise<StreamPosition> {
    const attempt = ++this.#attaches;
    /** A slow attach may outlive its receiver, and must not move the offset of the next one. */
    const stillCurrent = <T>(result: T): T => {
      if (attempt === this.#attaches) return result;
      throw new AmqpError('CLOSED', `A later receiver has taken over stream '${this.stream}'`);
    };
    let { done } = this.cursor;
    // With `singleActive`, another reader has moved the offset meanwhile.
    if (store && (!this.#loaded || this.options.singleActive)) {
      this.#saved = stillCurrent(await this.#load(store));
      this.#loaded = true;
      if (this.#saved !== undefined && (done === undefined || this.#saved > done)) done = this.#saved;
    }
    this.cursor.restart(done);
    if (done === undefined) {
      const from = this.#startTime ?? (await this.#firstPosition(connection, stillCurrent));
      // Before any delivery, since the first one may crash the process.
      if (store) await this.save(store);
      return from;
    }
    if (done >= 0n) await this.#checkWithin(connection, done);
    return done + 1n;
  }

  /** Stores the position if it has moved. Never rejects: a failure is logged, and costs only repeats after a restart. */
  async save(store: OffsetStore): Promise<void> {
    while (this.#saving) await this.#saving;
    const { done } = this.cursor;
    if (done === undefined || done === this.#saved) return;
    // The broker's offsets have no sign.
    if (done === BEFORE_FIRST && this.options.offsets === 'broker') return;
    this.#saving = this.#ask(() => store.save(this.stream, this.options.consumer ?? '', done))
      .then(
        () => void (this.#saved = done),
        (error: unknown) => {
          const problem = `${this.owner}: can't store offset ${done} of stream '${this.stream}': ${messageOf(error)}`;
          this.log.error(`${this.owner}'s offsets`, problem);
        },
      )
      .finally(() => (this.#saving = undefined));
    await this.#saving;
  }

  get isSaving(): boolean {
    return this.#saving !== undefined;
  }

  async #load(store: OffsetStore): Promise<bigint | undefined> {
    const subject = `its offset in stream '${this.stream}'`;
    const stored = await this.#ask(() => store.load(this.stream, this.options.consumer ?? '')).catch(
      (error: unknown) => {
        throw new AmqpError('PRECONDITION_FAILED', `${subject} can't be loaded: ${messageOf(error)}`, {
          retryable: true,
        });
      },
    );
    const offset = stored === BEFORE_FIRST || stored === -1 || stored === '-1' ? BEFORE_FIRST : offsetOf(stored);
    if (offset !== undefined || stored === undefined || stored === null) return offset;
    throw invalidConfig(`stream.offsets.load() must give ${subject} as a whole number, or undefined`);
  }

  #ask(call: () => unknown): Promise<unknown> {
    const late = () => new Error(`no answer in ${STORE_TIMEOUT_MS} ms`);
    return within(Promise.resolve().then(call), STORE_TIMEOUT_MS, undefined, late);
  }

  /** Positions that move with time are pinned here, or a reconnect would skip what came meanwhile. */
  async #firstPosition(connection: DriverConnection, stillCurrent: <T>(result: T) => T): Promise<StreamPosition> {
    const from = positionOf(this.options.from ?? 'next') ?? 'next';
    if (from === 'next' || from === 'last') {
      const tail = stillCurrent(await readTail(connection, this.stream, FIND_END_WAIT_MS, () => from === 'last'));
      // Kept as an offset, which is stored, so that a restart before the first message skips nothing either.
      this.cursor.restart(tail === undefined ? BEFORE_FIRST : from === 'last' ? tail.first - 1n : tail.last);
    } else if (typeof from === 'object' && 'age' in from) {
      this.#startTime = startOfAge(from.age);
    }
    return from;
  }

  /** The broker accepts an offset past the end, and then withholds every new message below it. */
  async #checkWithin(connection: DriverConnection, done: bigint): Promise<void> {
    const tail = await readTail(connection, this.stream, OUT_OF_RANGE_WAIT_MS, ({ last }) => last >= done);
    if (tail !== undefined && tail.last >= done) return;
    const end = tail === undefined ? 'is empty' : `ends at offset ${tail.last}`;
    const fix = this.options.offsets
      ? `Delete or correct the offset stored for '${this.options.consumer}', then`
      : 'To read it afresh,';
    const problem = `it has read up to offset ${done}, but stream '${this.stream}' ${end}, so it was probably recreated`;
    throw new OffsetOutOfRange(
      'PRECONDITION_FAILED',
      `${this.owner} stopped: ${problem}. ${fix} resume the subscription or restart`,
    );
  }
}
