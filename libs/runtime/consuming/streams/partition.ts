import type { Delivery } from '../../../core/driver.js';
import { AmqpError, invalidConfig, messageOf } from '../../../core/errors.js';
import { startOfAge, type OffsetStore, type StreamPosition } from '../../../core/stream.js';
import { offsetOf, positionOf, type StreamReadOptions } from '../../options/stream-options.js';
import type { Log } from '../../support/log.js';
import { within } from '../../support/promises.js';
import { Cursor } from './cursor.js';
import type { Extent, StreamInspector } from './inspector.js';
import { landmarkOf, type Landmark } from './landmark.js';

const STORE_TIMEOUT_MS = 10_000;
/** One delivery in this many becomes the recent landmark. */
const LANDMARK_EVERY = 4_096;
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
  #attempts = 0;
  #deliveries = 0;
  /** The first message that was seen, which a short new stream can contradict, and a recent one, which outlasts it. */
  #landmarks: Landmark[] = [];
  #saved: bigint | undefined;
  /** What the store holds for a deleted stream, until that is overwritten. */
  #stale: bigint | undefined;
  #saving: Promise<void> | undefined;

  constructor(
    readonly stream: string,
    private readonly owner: string,
    private readonly options: StreamReadOptions,
    private readonly log: Log,
  ) {}

  /** Call it for each delivery, before anything else sees it. */
  note(delivery: Delivery): void {
    if (this.#deliveries++ % LANDMARK_EVERY === 0) this.#remember(landmarkOf(delivery));
  }

  /**
   * Goes back to the start if the stream is empty, or has been created again. `wasMissing` says that it was found not to
   * exist since the last call that succeeded.
   */
  async checkIdentity(inspector: StreamInspector, store: OffsetStore | undefined, wasMissing: boolean): Promise<void> {
    const stillCurrent = this.#beginAttempt();
    const { done } = this.cursor;
    const verdict = wasMissing ? 'recreated' : stillCurrent(await this.#verdictOn(inspector, done));
    if (verdict === 'same') return;

    while (this.#saving) await this.#saving;
    // The broker's offsets go with their stream, but the user's store still has the old one.
    const stored = stillCurrent(store && this.options.offsets !== 'broker' ? await this.#load(store) : undefined);
    if (done === undefined && stored === undefined) return;
    if (done === undefined && stored !== undefined && stored >= 0n && this.options.singleActive) {
      // Another replica may have stored it since, for the new stream.
      if (stillCurrent(await inspector.extent(stored)).kind === 'reaches') return;
    }
    this.#saved = this.#stale = stored;
    this.#startOver();
    if (verdict === 'empty' || (done ?? stored) === BEFORE_FIRST) return;
    const news = `${this.owner}: stream '${this.stream}' was deleted and created again, so it is read from its start`;
    this.log.warn(`${this.owner}'s offsets`, news);
  }

  /** Where a new receiver starts. Throws `OffsetOutOfRange`. */
  async attach(inspector: StreamInspector, store: OffsetStore | undefined): Promise<StreamPosition> {
    const stillCurrent = this.#beginAttempt();
    let { done } = this.cursor;
    // With `singleActive`, another reader has moved the offset meanwhile.
    if (store && (!this.#loaded || this.options.singleActive)) {
      const saved = (this.#saved = stillCurrent(await this.#load(store)));
      this.#loaded = true;
      if (saved !== this.#stale) this.#stale = undefined;
      if (saved !== undefined && saved !== this.#stale && (done === undefined || saved > done)) done = saved;
    }
    this.cursor.restart(done);
    if (done !== undefined && done >= 0n) this.#checkExtent(stillCurrent(await inspector.extent(done)), done);

    const start = this.cursor.done;
    const from =
      start === undefined ? (this.#startTime ?? (await this.#firstPosition(inspector, stillCurrent))) : start + 1n;
    // Before any delivery, since the first one may crash the process.
    if (store && (start === undefined || start === BEFORE_FIRST)) await this.save(store);
    return from;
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
        () => {
          this.#saved = done;
          this.#stale = undefined;
        },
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

  /** A slow attempt may outlive its receiver, and must not move the offset of the next one. The result throws if so. */
  #beginAttempt(): <T>(result: T) => T {
    const attempt = ++this.#attempts;
    return (result) => {
      if (attempt === this.#attempts) return result;
      throw new AmqpError('CLOSED', `A later receiver has taken over stream '${this.stream}'`);
    };
  }

  async #verdictOn(inspector: StreamInspector, done: bigint | undefined): Promise<'same' | 'empty' | 'recreated'> {
    if (done === undefined || done === BEFORE_FIRST) return 'same';
    if ((await inspector.extent(done)).kind === 'empty') return 'empty';
    return (await inspector.contradicts(this.#landmarks, done)) ? 'recreated' : 'same';
  }

  #remember(landmark: Landmark): void {
    this.#landmarks = [...this.#landmarks.slice(0, 1), landmark];
  }

  #startOver(): void {
    this.cursor.restart(BEFORE_FIRST);
    this.#landmarks = [];
    this.#deliveries = 0;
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
  async #firstPosition(inspector: StreamInspector, stillCurrent: <T>(result: T) => T): Promise<StreamPosition> {
    const from = positionOf(this.options.from ?? 'next') ?? 'next';
    if (from === 'next' || from === 'last') {
      const tail = stillCurrent(await inspector.tail(from === 'next'));
      if (tail) this.#remember(tail.first);
      // Kept as an offset, which is stored, so that a restart before the first message skips nothing either.
      this.cursor.restart(tail === undefined ? BEFORE_FIRST : from === 'last' ? tail.first.offset - 1n : tail.last);
    } else if (typeof from === 'object' && 'age' in from) {
      this.#startTime = startOfAge(from.age);
    }
    return from;
  }

  /** The broker accepts an offset past the end, and then withholds every new message below it. */
  #checkExtent(extent: Extent, done: bigint): void {
    if (extent.kind === 'reaches') return this.#landmarks.length > 0 ? undefined : this.#remember(extent.seen);
    // Whether its limits have emptied it or it is a new stream, all that it gets from now on is unread.
    if (extent.kind === 'empty') return this.#startOver();
    // It may also be a replica that lags, so the user decides. The next start goes by the stored offset, if there is one.
    const hasStore = typeof this.options.offsets === 'object';
    this.#startOver();
    this.#loaded = false;
    if (hasStore) this.cursor.restart(undefined);
    const fix = hasStore
      ? `Delete or correct the offset stored for '${this.options.consumer}', then resume the subscription or restart`
      : 'To read it from its start, resume the subscription';
    const problem = `it has read up to offset ${done}, but stream '${this.stream}' ends at offset ${extent.last}, so it was probably recreated`;
    throw new OffsetOutOfRange('PRECONDITION_FAILED', `${this.owner} stopped: ${problem}. ${fix}`);
  }
}
