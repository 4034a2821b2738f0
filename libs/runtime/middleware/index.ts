import type { ConnectionInfo, Readings } from '../../core/instrumentation.js';
import type { Environment } from '../pipeline/environment.js';
import type { Extension } from '../pipeline/extension.js';
import { contracts } from './contracts/index.js';
import { decoding } from './decoding/index.js';
import { tracing } from './tracing.js';

/** The extensions, from the broker's side to the app's. The first is outermost around a handler, and the last to see a publish. */
export function createExtensions(env: Environment, connection: ConnectionInfo, read: () => Readings): Extension[] {
  return [
    tracing(env, connection, read), // so that a message that can't be decoded has a span too
    decoding(env),
    contracts(env),
  ];
}
