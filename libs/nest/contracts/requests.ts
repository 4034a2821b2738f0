import { catchError, concatMap, defer, EMPTY, map, materialize, Observable, of, race, tap, throwError } from 'rxjs';
import { AmqpError, messageOf } from '../../core/errors.js';
import type { StandardSchema } from '../../core/standard-schema.js';
import { check, destinationOf, inTime, limitUnchecked, type Runtime } from '../../runtime/index.js';
import type { MessageContract } from '../contract.js';
import { Drafts, type Draft } from './drafts.js';

/** Makes requests by contract: the payload is checked before it goes, and each reply as it comes. */
export class ContractRequests {
  readonly #drafts: Drafts;

  constructor(private readonly runtime: Runtime) {
    this.#drafts = new Drafts(runtime);
  }

  /** Each subscription sends a request. */
  replies(contract: MessageContract, payload: unknown, options: unknown, stream: boolean): Observable<unknown> {
    return defer(() => {
      const draft = this.#drafts.of(contract, payload, options);
      const { reply } = contract;
      const started = performance.now();
      // One deadline covers a single reply from the call on. In a stream, each step has the whole time.
      const leftMs = () => Math.max(1, draft.timeoutMs - (stream ? 0 : Math.round(performance.now() - started)));
      if (reply === undefined) {
        draft.approval?.catch(() => undefined);
        throw new AmqpError('INVALID_MESSAGE', `Can't request from ${labelOf(draft)}: the contract has no reply`);
      }
      let unchecked = 0;
      return (draft.approval ? race(approved(draft), this.#closing(draft)) : of(undefined)).pipe(
        concatMap(() => this.#call(draft, draft.approval ? leftMs() : draft.timeoutMs, stream)),
        tap(() => limitUnchecked(unchecked++)),
        // A stream's failure waits its turn too, or it would overtake the replies that are still being checked.
        materialize(),
        concatMap((event) => {
          if (event.kind === 'N') return race(read(reply, event.value, draft, leftMs()), this.#closing(draft));
          return event.kind === 'E' ? throwError(() => event.error as unknown) : EMPTY;
        }),
        tap(() => unchecked--),
      );
    });
  }

  /** Fails once the connection has closed. A call learns of that by itself, but a wait for a schema doesn't. */
  #closing(draft: Draft): Observable<never> {
    return new Observable((subscriber) => {
      const { calls, env } = this.runtime;
      const look = (): void => {
        if (!calls.ended) return;
        subscriber.error(
          new AmqpError('CLOSED', `The connection closed while the request to ${labelOf(draft)} waited for a schema`),
        );
      };
      look();
      return env.changes.observe(look);
    });
  }

  #call({ exchange, routingKey, payload, options }: Draft, timeoutMs: number, stream: boolean): Observable<unknown> {
    return new Observable((subscriber) => {
      const { caller } = this.runtime;
      const call = caller.request(exchange, routingKey, payload, { ...options, timeoutMs }, stream, subscriber);
      return () => call?.end();
    });
  }
}

async function approved(draft: Draft): Promise<void> {
  const { approval, timeoutMs, options } = draft;
  try {
    await inTime(approval, timeoutMs, options.signal);
  } catch (cause) {
    const request = `The request to ${labelOf(draft)}`;
    if (options.signal?.aborted)
      throw new AmqpError('NOT_SENT', `${request} was aborted before it was sent`, { cause });
    throw isTimeout(cause) ? new AmqpError('RPC_TIMEOUT', `${request} was not sent: ${cause.message}`) : cause;
  }
}

function read(schema: StandardSchema, value: unknown, draft: Draft, timeoutMs: number): Observable<unknown> {
  const reply = () => `The reply from ${labelOf(draft)}`;
  return defer(() => {
    const answer = inTime(check(schema, value), timeoutMs, draft.options.signal);
    return answer instanceof Promise ? answer : of(answer);
  }).pipe(
    catchError((cause: unknown) => {
      const code = draft.options.signal?.aborted
        ? 'OUTCOME_UNKNOWN'
        : isTimeout(cause)
          ? 'RPC_TIMEOUT'
          : 'INVALID_MESSAGE';
      throw new AmqpError(code, `${reply()} couldn't be checked: ${messageOf(cause)}`, { cause });
    }),
    map((checked) => {
      if (!checked.problems) return checked.value;
      throw new AmqpError('INVALID_MESSAGE', `${reply()} breaks its contract: ${checked.problems.join('; ')}`);
    }),
  );
}

function isTimeout(error: unknown): error is AmqpError {
  return error instanceof AmqpError && error.code === 'TIMEOUT';
}

function labelOf({ exchange, routingKey }: Draft): string {
  return destinationOf(exchange, routingKey);
}
