import type { Driver } from '../../core/driver.js';
import type { ConnectionInfo, Readings } from '../../core/instrumentation.js';
import type { Environment } from '../pipeline/environment.js';
import { ADDED_EXTENSIONS, type Extension } from '../pipeline/extension.js';
import type { Copier } from '../publishing/copier.js';
import type { Supervisor } from '../topology/supervisor.js';
import { breaker } from './breaker.js';
import { contracts } from './contracts/index.js';
import { decoding } from './decoding/index.js';
import { delayedExchanges } from './delayed-exchanges.js';
import { delays } from './delays/index.js';
import { propagation } from './propagation.js';
import { rateLimit } from './rate-limit.js';
import { retryAfter } from './retry-after.js';
import { timeout } from './timeout.js';
import { tracing } from './tracing.js';
import { consumeMiddleware, publishMiddleware } from './user-middleware.js';

/** What some extensions need of their runtime, beside the environment. */
interface RuntimeParts {
  readonly driver: Driver;
  readonly copier: Copier;
  readonly supervisor: Supervisor;
  readonly connection: ConnectionInfo;
  readonly read: () => Readings;
}

/** The extensions, from the broker's side to the app's. The first is outermost around a handler, and the last to see a publish. */
export function createExtensions(
  env: Environment,
  { driver, copier, supervisor, connection, read }: RuntimeParts,
): Extension[] {
  const propagating = propagation(env);
  return [
    delays(env, driver, copier), // so that all others see a message with its real address
    tracing(env, connection, read), // so that a message that can't be decoded has a span too
    breaker(env),
    retryAfter(),
    rateLimit(),
    delayedExchanges((name) => supervisor.exchangeOf(name)),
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
