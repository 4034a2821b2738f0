import type { Log } from '../../runtime/index.js';

/** Looks at an object that a handler has returned. */
export type CheckResult = (result: object) => void;

/** golevelup's handlers refuse a message by returning `new Nack()`. Here that is a success like any other result. */
export function warnOfNack(handler: string, log: Log): CheckResult {
  return (result) => {
    if (!('requeue' in result) || !('_requeue' in result || result.constructor?.name === 'Nack')) return;
    log.warn(
      `${handler}'s results`,
      `${handler} returned a Nack, which means nothing here: the call counts as a success. ` +
        `Throw an error instead, or call context.retry() or context.deadLetter()`,
    );
  };
}
