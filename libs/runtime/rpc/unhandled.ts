import { Unprocessable } from '../message/unprocessable.js';

/** The request never reached the handler or its pipes and guards, so the error is ours and holds nothing of the app's. */
export function isUnhandled(error: unknown): error is Unprocessable {
  return error instanceof Unprocessable && error.reason !== 'invalid' && error.reason !== 'refused';
}
