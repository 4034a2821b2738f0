import { AsyncLocalStorage } from 'node:async_hooks';
import { isDeepStrictEqual } from 'node:util';
import { refuse } from '../../core/schema.js';
import { isBookkeeping } from '../message/bookkeeping.js';
import type { IncomingMessage } from '../message/handler-call.js';
import type { OutgoingMessage } from '../message/outgoing-message.js';
import type { Environment } from '../pipeline/environment.js';
import type { Extension } from '../pipeline/extension.js';

interface Handling {
  readonly names: readonly string[];
  readonly messages: readonly IncomingMessage[];
}

/** Shared by all connections, since a handler may send on any. Made when the first needs it, as it slows every promise. */
let handling: AsyncLocalStorage<Handling> | undefined;

/** The `propagate` option: hands headers on from a handler's messages to all that it sends. */
export function propagation({ options }: Environment): Record<'reading' | 'writing', Extension> {
  const names = options.propagate ?? [];
  const reserved = names.filter(isBookkeeping);
  refuse(
    'Invalid AMQP options',
    reserved.map((name) => `propagate can't have '${name}', which is about one message alone`),
  );
  const defaults = options.defaults?.publish?.headers;

  function addHeaders({ properties }: OutgoingMessage, from: Handling): void {
    for (const name of from.names) {
      const [value, ...others] = from.messages.map(({ context }) => context.properties.headers?.[name]);
      const own = properties.headers?.[name];
      if (value === undefined || (own !== undefined && own !== defaults?.[name])) continue;
      if (others.every((other) => isDeepStrictEqual(other, value))) (properties.headers ??= {})[name] = value;
    }
  }

  const writing: Extension = {
    publish: (next) => (message, done) => {
      if (handling !== undefined) {
        // A reply leaves after its handler has returned.
        const from = message.request ? { names, messages: [message.request] } : handling.getStore();
        if (from) addHeaders(message, from);
      }
      next(message, done);
    },
  };
  const reading: Extension = {
    consume(_, next) {
      if (names.length === 0) return next;
      const storage = (handling ??= new AsyncLocalStorage());
      return (call) => storage.run({ names, messages: call.messages }, next, call);
    },
  };
  return { reading, writing };
}
