import { AmqpError } from '../../core/errors.js';
import { isThenable } from './promises.js';

const MAX_WAITING_STEPS = 10_000;

/** Runs steps in order, though some may be asynchronous. The first failure goes to `onError`, and ends the sequence. */
export class Sequence {
  /** Resolves when the steps added so far are over. Never rejects. */
  finished: Promise<void> = Promise.resolve();
  failure: { readonly error: unknown } | undefined;
  #waiting = 0;

  constructor(private readonly onError: (error: unknown) => void) {}

  /** Runs `step` at once if none is waiting. Never throws. */
  add(step: () => unknown): void {
    if (this.#waiting > MAX_WAITING_STEPS) return;
    const next = this.#waiting < MAX_WAITING_STEPS ? step : overflow;
    const running = this.#waiting === 0 ? this.#run(next) : this.finished.then(() => this.#run(next));
    if (running === undefined) return;
    this.#waiting++;
    this.finished = running.then(() => void this.#waiting--);
  }

  #run(step: () => unknown): Promise<unknown> | undefined {
    const fail = (error: unknown): undefined => {
      this.failure = { error };
      this.onError(error);
    };
    try {
      const result = this.failure ? undefined : step();
      return isThenable(result) ? Promise.resolve(result).catch(fail) : undefined;
    } catch (error) {
      return fail(error);
    }
  }
}

function overflow(): never {
  throw new AmqpError('BUFFER_FULL', `${MAX_WAITING_STEPS} replies wait to be read; slow the stream`);
}
