import { EventEmitter } from 'node:events';
import { messageOf, type AmqpError } from '../../core/errors.js';
import type { Runtime } from '../../runtime/index.js';
import { observeStatus } from '../status.js';

/** The statuses of Nest's built-in transport. */
export type AmqpTransportStatus = 'connected' | 'disconnected' | 'blocked' | 'unblocked';

/** What `on` of `AmqpServer` and `AmqpClientProxy` can listen to. */
export type AmqpTransportEvents = {
  connect: () => void;
  disconnect: (details: { err: AmqpError | undefined }) => void;
  blocked: (details: { reason: string }) => void;
  unblocked: () => void;
  /** A connection was lost or couldn't be opened. Without a listener it is only logged. */
  error: (error: AmqpError) => void;
};

/** Reports a runtime's state with the statuses and events of Nest's transports. */
export class TransportEvents {
  readonly #emitter = new EventEmitter();

  constructor(private readonly status$: { next(status: AmqpTransportStatus): void }) {}

  on(event: string, listener: (...args: never[]) => unknown): void {
    this.#emitter.on(event, listener as (...args: unknown[]) => void);
  }

  follow(runtime: Runtime): void {
    const { supervisor, env } = runtime;
    const errorOf = () => supervisor.started.map(({ error }) => error).find(Boolean);
    const emit = (event: keyof AmqpTransportEvents, details?: unknown): void => {
      // Called from within the supervisor, which a listener's fault must not stop.
      try {
        if (this.#emitter.listenerCount(event) > 0) this.#emitter.emit(event, details);
      } catch (error) {
        env.log.error('listeners', `A listener for '${event}' threw: ${messageOf(error)}`, error);
      }
    };

    let reported: AmqpError | undefined;
    env.events.on('stateChanged', () => {
      const error = errorOf();
      if (error && error !== reported) emit('error', (reported = error));
    });

    let last: AmqpTransportStatus = 'disconnected';
    observeStatus(runtime).subscribe((status) => {
      const before = last;
      if (status === 'blocked') last = 'blocked';
      else if (status === 'ready') last = before === 'blocked' ? 'unblocked' : 'connected';
      else last = 'disconnected';
      if (last === before) return;
      this.status$.next(last);
      if (last === 'blocked') emit(last, { reason: supervisor.publishing.blocked });
      else if (last === 'unblocked') emit(last);
      else if (last === 'connected') emit('connect');
      else emit('disconnect', { err: errorOf() });
    });
  }
}
