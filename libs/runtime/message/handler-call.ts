import type { AsyncResource } from 'node:async_hooks';
import type { Clock, Delivery } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { AmqpContext } from '../options/context.js';
import type { Monitor } from '../support/monitor.js';
import { isThenable } from '../support/promises.js';

export type Emit = (value: unknown) => void;

/** The answer to one request. It is sent once: whichever of `finish` and `fail` comes second does nothing. */
export interface Reply {
  /** Set if the caller takes a stream of values. Throws once the stream can't go on. */
  readonly emit: Emit | undefined;
  /** Whether any reply, even an error, acks the request as handled, whatever the handler's `ack` option. */
  readonly acks: boolean;
  /** Sends the handler's result, or ends the stream. Rejects if the result can't be sent as it is. */
  finish(result: unknown): Promise<void>;
  /** Sends what the caller may learn of `error`. Never rejects. */
  fail(error: unknown): Promise<void>;
}

/** One attempt at handling one message. */
export interface IncomingMessage {
  readonly delivery: Delivery;
  readonly context: AmqpContext;
  /** False if no handler of its queue takes it. */
  readonly matched: boolean;
  /** True once ack, retry or park has been chosen. The broker may not have been told yet. */
  readonly decided: boolean;
  /** Set once it has failed, also by `context.retry()` or `context.deadLetter()`. */
  readonly failure: { readonly error: unknown } | undefined;
  /** The handler's calls are numbered from 1. This is the latest with this message, or 0. */
  readonly callNumber: number;
  /** What its timers go by: real time, unless it comes from a test's broker. They don't keep the process alive. */
  readonly clock: Clock;
  /** Set on a request. */
  reply: Reply | undefined;
  /** Its consumer is `stopped` by a pause, a drain or a lost channel. `progress` is notified of that. */
  readonly session: { readonly stopped: boolean; readonly progress: Monitor; readonly hasSideQueues: boolean };
  /** Hands it back to the broker, which costs it no attempt. */
  settle(verdict: 'release'): boolean;
  /** It has come too early: it waits in this process, and then runs again. That is no failure and no attempt. */
  postpone(delayMs: number): void;
  /** Aborts `context.signal`. */
  abort(reason: AmqpError): void;
  /** Fails this message alone, as if its handler had thrown `error`. */
  fail(error: unknown): void;
}

/** One call of a handler on its way through the extensions, which may change it in place. */
export interface HandlerCall {
  /** One, unless the handler takes batches. */
  messages: readonly IncomingMessage[];
  /** The handler's first argument: an array for a batch. `undefined` until the `decoding` extension has run. */
  payload: unknown;
  /** The handler's second argument. */
  context: AmqpContext | AmqpContext[];
  /** What `orderBy` gave. */
  readonly key: unknown;
  /** Set if the values of an Observable that the handler returns go to a caller one by one. */
  emit: Emit | undefined;
  /** Set by `AmqpServer`: the message pattern that chose the method. */
  pattern: string | undefined;
  /** Set if the handler threw, and an exception filter dealt with that. */
  filtered?: boolean;
  /** Set by an extension whose async context should also cover the reply, the ack and the log of a failure. */
  settleIn: AsyncResource | undefined;
}

/** Runs a handler, or wraps what does. Returns the handler's result or a promise of it, and fails by throwing or rejecting. */
export type Invoke = (call: HandlerCall) => unknown;

type Read = (payload: unknown, message: IncomingMessage) => unknown;

/**
 * Replaces each payload by what `read` gives for it, and then calls `next`. An item of a batch on which `read` fails
 * fails alone, and the others go on. It makes a promise only if `read` does.
 */
export function readPayloads(call: HandlerCall, read: Read, next: Invoke): unknown {
  if (Array.isArray(call.context)) return readBatch(call, read, next);
  const payload = read(call.payload, call.messages[0]);
  return isThenable(payload) ? continueLater(call, payload, next) : continueWith(call, payload, next);
}

function continueWith(call: HandlerCall, payload: unknown, next: Invoke): unknown {
  call.payload = payload;
  return next(call);
}

async function continueLater(call: HandlerCall, payload: PromiseLike<unknown>, next: Invoke): Promise<unknown> {
  return continueWith(call, await payload, next);
}

function readBatch(call: HandlerCall, read: Read, next: Invoke): unknown {
  const [messages, given] = [call.messages, call.payload as unknown[] | undefined];
  const payloads = new Array<unknown>(messages.length);
  const failed = new Set<number>();
  const fail = (index: number, error: unknown): void => {
    failed.add(index);
    messages[index].fail(error);
  };

  function readFrom(start: number): unknown {
    for (let index = start; index < messages.length; index++) {
      try {
        const payload = read(given?.[index], messages[index]);
        if (isThenable(payload)) return awaitItem(index, payload);
        payloads[index] = payload;
      } catch (error) {
        fail(index, error);
      }
    }
    if (failed.size === 0) return continueWith(call, payloads, next);
    const isValid = (_: unknown, index: number) => !failed.has(index);
    call.messages = messages.filter(isValid);
    call.context = call.messages.map(({ context }) => context);
    return call.messages.length > 0 ? continueWith(call, payloads.filter(isValid), next) : undefined;
  }

  async function awaitItem(index: number, payload: PromiseLike<unknown>): Promise<unknown> {
    try {
      payloads[index] = await payload;
    } catch (error) {
      fail(index, error);
    }
    return readFrom(index + 1);
  }
  return readFrom(0);
}
