import { AmqpError } from '../../core/errors.js';
import { malformed } from '../../wire/byte-reader.js';
import type { Cancel } from '../../wire/transport.js';
import { refusal } from '../../wire/unencodable.js';
import type { Args, MethodName } from '../codec/method-table.js';
import { encodeMethod } from '../codec/methods.js';
import type { Context } from './context.js';

/** For state that must change at the very point in the stream of frames, which a promise is too late for. */
export interface CallHooks<T> {
  onSend?(): void;
  onAnswer?(answer: T): void;
}

export interface CallOwner {
  write(frame: Uint8Array): void;
  /** The answer may still come, and the owner must see that it isn't taken for that of a later call. */
  onTimeout(error: AmqpError): void;
}

interface Call extends CallHooks<unknown> {
  readonly name: MethodName;
  readonly frame: Buffer;
  readonly answered: boolean;
  resolve(answer: unknown): void;
  reject(error: AmqpError): void;
  next?: Call;
}

/** An answer names no request, so a channel has one synchronous method in flight at a time and the rest wait. */
export class Calls {
  readonly #context: Context;
  readonly #channel: number;
  readonly #owner: CallOwner;
  #first: Call | undefined;
  #last: Call | undefined;
  #cancelDeadline: Cancel | undefined;

  constructor(context: Context, channel: number, owner: CallOwner) {
    this.#context = context;
    this.#channel = channel;
    this.#owner = owner;
  }

  get idle(): boolean {
    return this.#first === undefined;
  }

  /** A no-wait method keeps its place in the line, and resolves with `undefined` once it is written. */
  call<N extends MethodName, T>(name: N, args: Partial<Args<N>>, hooks: CallHooks<T> = {}): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      let frame: Buffer;
      try {
        frame = encodeMethod(this.#channel, name, args, this.#context.frameMax);
      } catch (error) {
        throw refusal('PRECONDITION_FAILED', `Cannot send ${name}`, error);
      }
      const answered = !(args as { noWait?: boolean }).noWait;
      const call: Call = { ...hooks, name, frame, answered, resolve, reject };
      if (this.#last !== undefined) this.#last.next = call;
      this.#last = call;
      if (this.#first !== undefined) return;
      this.#first = call;
      this.#sendNext();
    });
  }

  /** Throws `PROTOCOL_ERROR` unless `name` answers the call in flight. */
  answer(name: MethodName, value: unknown): void {
    const call = this.#first;
    const expected = name === 'basic.get-empty' ? call?.name === 'basic.get' : name === `${call?.name}-ok`;
    if (call === undefined || !expected) throw malformed(`${name} came unasked on channel ${this.#channel}`);
    this.#cancelDeadline?.();
    call.onAnswer?.(value);
    this.#complete(call, value);
    this.#sendNext();
  }

  failAll(error: AmqpError): void {
    this.#cancelDeadline?.();
    for (let call = this.#first; call !== undefined; call = call.next) call.reject(error);
    this.#first = this.#last = undefined;
  }

  #sendNext(): void {
    for (let call = this.#first; call !== undefined; call = this.#first) {
      this.#owner.write(call.frame);
      call.onSend?.();
      if (call.answered) return this.#startDeadline(call.name);
      this.#complete(call, undefined);
    }
  }

  #complete(call: Call, value: unknown): void {
    this.#first = call.next;
    if (call.next === undefined) this.#last = undefined;
    call.resolve(value);
  }

  #startDeadline(name: MethodName): void {
    const { transport, timeouts } = this.#context;
    this.#cancelDeadline = transport.deadline(timeouts.callMs, () => {
      this.#owner.onTimeout(timedOut(this.#context, `answer ${name}`, timeouts.callMs));
    });
  }
}

/** `what` completes "The broker did not …". */
export function timedOut({ blockedBy }: Pick<Context, 'blockedBy'>, what: string, ms: number): AmqpError {
  const why = blockedBy === undefined ? '' : `; it has blocked this connection (${blockedBy})`;
  return new AmqpError('TIMEOUT', `The broker did not ${what} within ${ms} ms${why}`);
}
