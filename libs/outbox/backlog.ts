/** Lets the in-memory broker wait for the messages in an outbox's tables, and pass time for them. */
import type { Runtime } from '../runtime/index.js';

export interface BacklogState {
  /** Names the tables, which several apps may share. */
  readonly tablesId: string;
  /** Whether a message is to be sent now. */
  readonly hasDue: boolean;
  /** How long until the next of the others is. */
  readonly nextInMs: number | null;
}

export interface Backlog {
  /** Grows with each message that this app writes. */
  writes(): number;
  look(): Promise<BacklogState>;
  /** Has the relay send what is due. False if this app can't send now. */
  wakeRelay(): boolean;
  /** Makes every message that waits for its time due `ms` sooner. */
  advance(ms: number): Promise<void>;
}

// The CommonJS and ESM builds can both be loaded in one process, so it goes by a shared key.
const BACKLOG = Symbol.for('nestjs-amqp-kit.outbox-backlog');

export function setBacklog(runtime: Runtime, backlog: Backlog): void {
  Object.assign(runtime, { [BACKLOG]: backlog });
}

export function backlogOf(runtime: Runtime): Backlog | undefined {
  return (runtime as { [BACKLOG]?: Backlog })[BACKLOG];
}
