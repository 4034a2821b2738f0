import type {
  DeadLetter,
  DeadLetterGroup,
  DeadLetterOptions,
  DeadLetters,
  ReplayOptions,
  Runtime,
} from '../runtime/index.js';

/** Works on parked messages. `queue` is always the work queue, not its `.dead` queue. */
export class AmqpDeadLetters {
  readonly #deadLetters: DeadLetters;

  /** @internal */
  constructor(runtime: Runtime) {
    this.#deadLetters = runtime.deadLetters;
  }

  /** The oldest 100, unless `limit` says otherwise. They stay parked, in their order. */
  list(queue: string, options?: DeadLetterOptions): Promise<DeadLetter[]> {
    return this.#deadLetters.list(queue, options);
  }

  /** Groups them by reason, handler and error, largest group first. They stay parked, in their order. */
  summary(queue: string, options?: DeadLetterOptions): Promise<DeadLetterGroup[]> {
    return this.#deadLetters.summary(queue, options);
  }

  /** Sends them back to that queue alone, with the original key and a fresh attempt count. Resolves with their number. */
  replay(queue: string, options?: ReplayOptions): Promise<number> {
    return this.#deadLetters.replay(queue, options);
  }

  /** Deletes them for good. Resolves with their number. */
  purge(queue: string, options?: DeadLetterOptions): Promise<number> {
    return this.#deadLetters.purge(queue, options);
  }
}
