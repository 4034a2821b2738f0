import { AmqpError, hasCode, messageOf } from '../../../core/errors.js';
import type { Contract } from '../../message/contract.js';
import { invalidMessage } from '../../message/errors.js';
import type { Invoke } from '../../message/handler-call.js';
import { DEFAULT_TIMEOUT_MS } from '../../message/message-factory.js';
import { destinationOf, type OutgoingMessage, type ReplyObserver } from '../../message/outgoing-message.js';
import type { AmqpContext } from '../../options/context.js';
import { RPC_HEADER } from '../../rpc/headers.js';
import { andThen } from '../../support/promises.js';
import { Sequence } from '../../support/sequence.js';
import { checkInTime, type Checked } from './check.js';

/** A handler's reply that its schema refuses. The message is meant for the caller. */
export class InvalidReply extends Error {}

type Approve = (reply: unknown, request: AmqpContext) => unknown;

/** On the server: lets each reply go only once `approve` has given it back. A stream ends at the first that fails. */
export function checkSentReplies(next: Invoke, approve: Approve): Invoke {
  return (call) => {
    const { emit } = call;
    const request = call.context as AmqpContext;
    if (emit === undefined) return andThen(next(call), (reply) => approve(reply, request));
    return new Promise<void>((resolve, reject) => {
      const replies = new Sequence(reject);
      const add = (reply: unknown) => replies.add(() => andThen(approve(reply, request), emit));
      call.emit = (reply) => {
        add(reply);
        if (replies.failure) throw replies.failure.error;
      };
      const run = async (): Promise<void> => {
        const only = await next(call);
        if (only !== undefined) add(only);
      };
      run()
        .finally(() => replies.finished)
        .then(resolve, reject);
    });
  };
}

/** On the caller: gives `observer` the schema's output for each reply, in order. Throws if the contract has no reply. */
export function checkReceivedReplies(
  request: OutgoingMessage,
  { reply: schema }: Contract,
  observer: ReplyObserver,
  closed: AbortSignal | undefined,
): ReplyObserver {
  if (schema === undefined) throw invalidMessage('the contract has no reply');
  const { timeoutMs = DEFAULT_TIMEOUT_MS, signal } = request.options;
  const started = performance.now();
  // One deadline covers a single reply from the call on. In a stream, each reply has the whole time.
  const isStream = Boolean(request.properties.headers?.[RPC_HEADER.stream]);
  const leftMs = () => Math.max(1, timeoutMs - (isStream ? 0 : Math.round(performance.now() - started)));
  const subject = () => `The reply from ${destinationOf(request)}`;

  const replies = new Sequence((cause) => {
    if (cause instanceof InvalidReply) return observer.error(invalidMessage(cause.message));
    const own = hasCode(cause, 'CLOSED', 'BUFFER_FULL') ? cause.code : 'INVALID_MESSAGE';
    const code = signal?.aborted ? 'OUTCOME_UNKNOWN' : hasCode(cause, 'TIMEOUT') ? 'RPC_TIMEOUT' : own;
    observer.error(new AmqpError(code, `${subject()} couldn't be checked: ${messageOf(cause)}`, { cause }));
  });
  const pass = (checked: Checked): void => {
    if (checked.problems) throw new InvalidReply(`${subject()} breaks its contract: ${checked.problems.join('; ')}`);
    observer.next(checked.value);
  };
  return {
    next: (reply) => replies.add(() => andThen(checkInTime(schema, reply, leftMs(), [signal, closed]), pass)),
    // The end and an error wait their turn too, or they would overtake replies that are still being checked.
    complete: () => replies.add(() => observer.complete()),
    error: (error) => replies.add(() => observer.error(error)),
  };
}
