/**
 * Tells a failed publish or request from an error in the code that a user has chained to it. If no one handles them, the
 * first is logged, and the second surfaces as it would from any promise or Observable.
 */

/** Reports a failure that no one awaited or subscribed to. */
export type Unobserved = (error: unknown) => void;

/** By the error and not by its chain, since one publish may fail inside the `then` of another. */
const reporters = new WeakMap<object, Unobserved>();

export function markFailure(error: object, report: Unobserved): void {
  reporters.set(error, report);
}

/** For an error that has reached the end of a chain. */
export function reportOrThrow(error: unknown): void {
  const report = reporters.get(error as object);
  if (report === undefined) throw error;
  report(error);
}
