import { InternalServerErrorException } from '@nestjs/common';
import { AmqpError } from '../../core/errors.js';
import type { StandardSchema } from '../../core/standard-schema.js';
import {
  andThen,
  check,
  DEFAULT_TIMEOUT_MS,
  inTime,
  isThenable,
  limitUnchecked,
  type AmqpContext,
  type Eventually,
  type HandlerSource,
  type Invoke,
  type Runtime,
} from '../../runtime/index.js';
import { Drafts } from './drafts.js';

/** Checks what an RPC handler answers. A reply goes out as the handler gave it. */
export function checkingReplies(schema: StandardSchema, { name, invoke }: HandlerSource, runtime: Runtime): Invoke {
  const drafts = new Drafts(runtime);
  return (payload, context, emit) => {
    const approve = (reply: unknown): Eventually<unknown> => {
      const answer = inTime(check(schema, drafts.received(reply, context as AmqpContext)), DEFAULT_TIMEOUT_MS);
      return andThen(answer, ({ problems }) => {
        if (!problems) return reply;
        // The details may quote the reply, which is not the caller's to see.
        const summary = `The reply of ${name} breaks its contract`;
        runtime.env.log.error(`${name}'s replies`, `${summary}: ${problems.join('; ')}`);
        throw new InternalServerErrorException(summary);
      });
    };
    if (emit === undefined) return andThen(invoke(payload, context), approve);
    return streamChecked((each) => invoke(payload, context, each), approve, emit);
  };
}

/** Passes a stream's replies on in order, up to the first that fails. Throwing at the handler's next one ends its stream. */
function streamChecked(
  run: (emit: (reply: unknown) => void) => unknown,
  approve: (reply: unknown) => Eventually<unknown>,
  emit: (reply: unknown) => void,
): Promise<void> {
  return new Promise((resolve, reject) => {
    let unchecked = 0;
    let failed = false;
    let turn: Promise<unknown> = Promise.resolve();
    const pass = (reply: unknown) => andThen(approve(reply), emit);
    const take = (reply: unknown): void => {
      if (failed) throw new AmqpError('INVALID_MESSAGE', 'An earlier reply has failed');
      limitUnchecked(unchecked);
      const passing = unchecked > 0 ? turn.then(() => pass(reply)) : pass(reply);
      if (!isThenable(passing)) return;
      unchecked++;
      turn = passing.then(() => unchecked--);
      turn.catch((error: Error) => {
        failed = true;
        reject(error);
      });
    };
    const finish = async (): Promise<void> => {
      try {
        const only = await run(take);
        if (only !== undefined) take(only);
      } finally {
        await turn;
      }
    };
    finish().then(resolve, reject);
  });
}
