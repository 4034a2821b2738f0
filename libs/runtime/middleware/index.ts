import type { ConnectionInfo, Readings } from '../../core/instrumentation.js';
import type { Environment } from '../pipeline/environment.js';
import { ADDED_EXTENSIONS, type Extension } from '../pipeline/extension.js';
import { breaker } from './breaker.js';
import { contracts } from './contracts/index.js';
import { decoding } from './decoding/index.js';
import { propagation } from './propagation.js';
import { rateLimit } from './rate-limit.js';
import { retryAfter } from './retry-after.js';
import { timeout } from './timeout.js';
import { tracing } from './tracing.js';
import { consumeMiddleware, publishMiddleware } from './user-middleware.js';

/** The extensions, from the broker's side to the app's. The first is outermost around a handler, and the last to see a publish. */
export function createExtensions(env: Environment, connection: ConnectionInfo, read: () => Readings): Extension[] {
  const propagating = propagation(env);
  return [
    tracing(env, connection, read), // so that a message that can't be decoded has a span too
    breaker(env),
    retryAfter(),
    rateLimit(),
    decoding(env),
    propagating.reading,
    consumeMiddleware(env),
    contracts(env),
    ADDED_EXTENSIONS, // outside the timeout, so that a transaction around a handler ends with it
    timeout(env), // inside the middleware, so that it sees a timeout as the handler's failure
    publishMiddleware(env),
    propagating.writing,
  ];
}
