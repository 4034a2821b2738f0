import type { Serializer } from '@nestjs/microservices';
import { Observable } from 'rxjs';
import { Unprocessable, type HandlerCall, type ReplyContent, type ReplyFormat } from '../../runtime/index.js';
import { awaitResult } from '../discovery/results.js';
import { payloadOf, serialize } from './records.js';

/** Nest's reply envelope. A Nest 12 client takes one with any other key for a foreign payload. */
interface ReplyPacket {
  id?: unknown;
  status?: 'error';
  err?: unknown;
  response?: unknown;
  isDisposed?: true;
}

const INTERNAL_ERROR = { status: 'error', message: 'Internal server error' };
/** Callers match on these words, which are the built-in transport's. */
const NO_HANDLER = 'There is no matching message handler defined in the remote service.';

/** Writes the replies to one request in the built-in transport's format. */
export class EnvelopeFormat implements ReplyFormat {
  /** What the handler's Observable failed with. It has passed Nest's exception filters, so it is for the caller. */
  #filtered: unknown;
  /** Set while a stream runs, which it ends. */
  onValueLost: ((error: unknown) => void) | undefined;

  constructor(
    private readonly serializer: Serializer | undefined,
    private readonly id?: unknown,
  ) {}

  takesStream(): boolean {
    return true;
  }

  value(response: unknown): ReplyContent {
    return this.#contentOf({ response });
  }

  result(response: unknown): ReplyContent {
    return this.#contentOf(response === undefined ? { isDisposed: true } : { response, isDisposed: true });
  }

  error(error: unknown): ReplyContent {
    if (!(error instanceof Unprocessable))
      return this.#contentOf({ err: this.isExpected(error) ? error : INTERNAL_ERROR, isDisposed: true });
    if (error.reason === 'unmatched') return this.#contentOf({ id: this.id, status: 'error', err: NO_HANDLER });
    return this.#contentOf({ err: { status: 'error', message: error.message }, isDisposed: true });
  }

  isExpected(error: unknown): boolean {
    return error instanceof Unprocessable || (error !== undefined && error === this.#filtered);
  }

  /**
   * Streams a handler's Observable to the caller. Its first value waits for a tick: if the Observable has completed by
   * then, that value is the result, and one reply carries both it and the end.
   */
  async stream(values: Observable<unknown>, call: HandlerCall): Promise<unknown> {
    let first: [value: unknown] | undefined;
    let result: unknown;
    const streamed = new Observable((subscriber) => {
      this.onValueLost = (error) => subscriber.error(error);
      let count = 0;
      const flush = (): void => {
        const waiting = first;
        first = undefined;
        if (waiting) subscriber.next(waiting[0]);
      };
      return values.subscribe({
        next: (value) => {
          flush();
          if (count++ > 0) return subscriber.next(value);
          first = [value];
          process.nextTick(flush);
        },
        error: (error: unknown) => {
          flush();
          subscriber.error((this.#filtered = error ?? INTERNAL_ERROR));
        },
        complete: () => {
          result = first?.[0];
          subscriber.complete();
        },
      });
    });
    await awaitResult(streamed, call);
    return result;
  }

  #contentOf(packet: ReplyPacket): ReplyContent {
    const { envelope, options } = serialize(packet, this.serializer);
    return { payload: payloadOf(envelope, options), options };
  }
}
