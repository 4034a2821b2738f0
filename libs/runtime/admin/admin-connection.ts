import type { DriverConnection } from '../../core/driver.js';
import { AmqpError, wrapError } from '../../core/errors.js';
import { troubleOf, type ManagedConnection } from '../connection/managed-connection.js';
import { DEFAULT_TIMEOUT_MS } from '../message/message-factory.js';
import type { Monitor } from '../support/monitor.js';

/** Opens the connection if nothing has needed it yet, and waits for it as long as a publish would. */
export function awaitConnection(managed: ManagedConnection, changes: Monitor): Promise<DriverConnection> {
  managed.start();
  const isDecided = () => managed.current !== undefined || managed.ended;
  return changes.when(isDecided, DEFAULT_TIMEOUT_MS, () => {
    if (managed.current) return managed.current;
    if (managed.ended) throw new AmqpError('CLOSED', 'The connection is closed');
    throw wrapError('CONNECT_FAILED', `${DEFAULT_TIMEOUT_MS} ms passed${troubleOf(managed)}`, managed.error);
  });
}
