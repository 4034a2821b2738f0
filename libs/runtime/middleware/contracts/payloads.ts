import { AmqpError, messageOf } from '../../../core/errors.js';
import type { Contract } from '../../message/contract.js';
import { invalidMessage, refused } from '../../message/errors.js';
import { DEFAULT_TIMEOUT_MS } from '../../message/message-factory.js';
import type { Hold } from '../../message/outgoing-message.js';
import { Unprocessable } from '../../message/unprocessable.js';
import { andThen, isThenable, type Eventually } from '../../support/promises.js';
import { check, checkInTime, type Checked } from './check.js';

/** A received payload that its schema refuses. */
export class InvalidPayload extends Error {
  constructor(readonly problems: readonly string[]) {
    super(`The payload breaks its contract: ${problems.join('; ')}`);
  }
}

/** The schema's output for a received payload. Fails with `Unprocessable`, or with the error of a schema that breaks. */
export function parsePayload({ schema }: Contract, payload: unknown): Eventually<unknown> {
  return andThen(checkInTime(schema, payload, DEFAULT_TIMEOUT_MS), (checked) => {
    if (checked.problems) throw new Unprocessable('invalid', new InvalidPayload(checked.problems));
    return checked.value;
  });
}

/** Throws if the payload must not be sent. For an asynchronous schema, returns the hold that keeps it back meanwhile. */
export function checkOutgoing({ schema }: Contract, payload: unknown, destination: string): Hold | undefined {
  const errorOf = (problems: readonly string[]) =>
    invalidMessage(`the payload breaks its contract: ${problems.join('; ')}`);
  // A schema that throws, as when its database is down, has said nothing about the message.
  const onThrow = (cause: unknown): never => {
    const message = `A message to ${destination} was not sent: its schema threw: ${messageOf(cause)}`;
    throw new AmqpError('NOT_SENT', message, { cause });
  };
  let answer: Eventually<Checked>;
  try {
    answer = check(schema, payload);
  } catch (error) {
    return onThrow(error);
  }
  if (!isThenable(answer)) {
    if (answer.problems) throw errorOf(answer.problems);
    return undefined;
  }
  const released = answer.then(({ problems }) => {
    if (problems) throw refused(destination, errorOf(problems));
  }, onThrow);
  // The message may fail for another reason before anything waits for this.
  released.catch(() => undefined);
  return { by: 'its schema', released };
}
