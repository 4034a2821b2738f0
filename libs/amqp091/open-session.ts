import type { ConnectOptions } from '../core/connect-options.js';
import { dial } from '../wire/dial.js';
import { Session, type SessionOptions } from './protocol/session.js';

export const CALL_TIMEOUT_MS = 15_000;

/** Where the protocol meets a socket, for the client and the driver alike. */
export function openSession(options: ConnectOptions, sessionOptions: SessionOptions): Promise<Session> {
  return dial(options, (transport) => new Session(transport, options, sessionOptions));
}
