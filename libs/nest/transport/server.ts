import { Server, Transport, type CustomTransportStrategy } from '@nestjs/microservices';
import { AmqpError } from '../../core/errors.js';
import {
  align,
  parsePattern,
  wordsOf,
  type AmqpContext,
  type Runtime,
  type SubscribeOptions,
} from '../../runtime/index.js';
import { AmqpConnection } from '../connection.js';
import { AmqpDeadLetters } from '../dead-letters.js';
import { checkPatternHandlers } from '../internals/pattern-handlers.js';
import { letRawErrorsThrough, reportFilteredErrors } from '../internals/rpc-errors.js';
import { SET_HOST, type TransportHost } from '../transport-host.js';
import type { AmqpServerContext } from './context.js';
import { TransportEvents, type AmqpTransportEvents, type AmqpTransportStatus } from './events.js';
import { InboundReader } from './inbound.js';
import { nameOf, resolveTransport, typeOf, type AmqpTransportOptions, type TransportSettings } from './options.js';
import { Patterns } from './patterns.js';
import { compile, createRuntime } from './runtime.js';
import { ServerDispatcher, type WithHooks } from './server-dispatcher.js';

const OWNER = 'AmqpServer';

/**
 * The strategy for `createMicroservice` and `connectMicroservice`. It speaks the built-in RMQ transport's format, and
 * acks an event only when its handler has finished, retries and parks one that fails, and drains when it closes.
 */
export class AmqpServer extends Server<AmqpTransportEvents, AmqpTransportStatus> implements CustomTransportStrategy {
  /** So that handlers marked `Transport.RMQ` are ours. */
  override transportId: Transport | symbol = Transport.RMQ;

  /** The events that this server has parked. */
  readonly deadLetters: AmqpDeadLetters;

  readonly #settings: TransportSettings;
  /** About the options. Logged at the start, since the app's logger may not be set before. */
  readonly #warnings: string[] = [];
  readonly #name: string;
  readonly #runtime: Runtime;
  readonly #connection: AmqpConnection;
  readonly #events = new TransportEvents(this._status$);
  #host: TransportHost | undefined;
  #listening: Promise<void> | undefined;

  /** Opens nothing yet. Throws `CONFIG_INVALID`. */
  constructor(options: AmqpTransportOptions | undefined) {
    super();
    this.#settings = resolveTransport(options, OWNER, this.#warnings);
    this.#name = options?.name ?? `${OWNER}(${nameOf(this.#settings.queue) ?? 'temporary'})`;
    this.#runtime = createRuntime({ ...this.#settings.runtime, name: this.#name }, this.#settings, OWNER);
    this.#connection = new AmqpConnection(this.#runtime);
    this.deadLetters = new AmqpDeadLetters(this.#runtime);
    this.#events.follow(this.#runtime);
  }

  /** Nest calls this to start the server. */
  listen(callback: (error?: unknown) => void): void {
    this.#listening ??= this.#start().catch(async (error: unknown) => {
      await this.#runtime.abandon();
      throw error;
    });
    this.#listening.then(() => callback(), callback);
  }

  /** Drains, then closes. Final. */
  close(): Promise<void> {
    return this.#runtime.close();
  }

  /** Listens to a change in the connection. */
  on<Event extends keyof AmqpTransportEvents, Listener extends AmqpTransportEvents[Event]>(
    event: Event,
    listener: Listener,
  ): void {
    this.#events.on(event, listener);
  }

  /** The server's `AmqpConnection`, for its `stats()` and to pause and resume. */
  unwrap<T = AmqpConnection>(): T {
    return this.#connection as T;
  }

  /** @internal */
  [SET_HOST](host: TransportHost): void {
    this.#host = host;
  }

  async #start(): Promise<void> {
    const runtime = this.#runtime;
    if (runtime.health.draining)
      throw new AmqpError('CLOSED', `${this.#name} is closed; make a new one to listen again`);
    for (const warning of this.#warnings) runtime.env.log.warn('the options', warning);
    checkPatternHandlers(this.messageHandlers.values());
    letRawErrorsThrough();
    if (this.#settings.consuming.inbox ?? runtime.env.options.defaults?.inbox) await reportFilteredErrors();
    this.#subscribe();
    this.#host?.extend(runtime);
    await runtime.start(compile(runtime, OWNER));
    if (this.#host) {
      await this.#host.addTransport(this.#name, runtime);
      return this.#warnIfNeverBootstrapped();
    }
    const limit = 'On a signal, and in a hybrid app, Nest closes this server only after the onModuleDestroy hooks';
    const fix = `Add AmqpModule to the root module's imports to finish handlers before them`;
    runtime.env.log.warn('the drain', `${limit}. ${fix}`);
    await runtime.consume();
  }

  /** `startAllMicroservices()` runs no lifecycle hook, and some hybrid apps call nothing else. */
  #warnIfNeverBootstrapped(): void {
    const { consumers, health, env } = this.#runtime;
    if (consumers.bootstrapped) return;
    const check = (): void => {
      if (consumers.bootstrapped || health.draining) return;
      const fix = 'With AmqpModule imported it waits for the bootstrap; call app.init() or app.listen()';
      env.log.warn('the start', `${this.#name} isn't consuming yet. ${fix}`);
    };
    setTimeout(check, env.startupTimeoutMs).unref();
  }

  #subscribe(): void {
    const { queue, exchange, wildcards, consuming, deserializer, noAssert } = this.#settings;
    const runtime = this.#runtime;
    const explicitKeys = [consuming.routingKey ?? []].flat();
    const type = typeOf(exchange);
    const routesByKey = exchange !== undefined && type !== 'fanout' && type !== 'headers';
    const bindsPatterns = routesByKey && (wildcards ?? explicitKeys.length === 0);
    // With `wildcards`, Nest binds the empty key for a handler that has no pattern.
    const patternKeys = [...this.messageHandlers.keys()].flatMap((key) => key ?? (wildcards ? '' : []));
    // Someone else's queue gets only the bindings that Nest would make.
    const keys = [...explicitKeys, ...(bindsPatterns && (wildcards || !noAssert) ? patternKeys : [])].map(String);

    const explicit = explicitKeys.map(parsePattern);
    const patterns = new Patterns(this.messageHandlers, wildcards ?? exchange !== undefined, (pattern) =>
      this.getHandlerByPattern(pattern),
    );
    // Without `wildcards`, a key that is no pattern came by a binding that someone else made, and names no handler.
    const routedByPattern = ({ exchange: source, routingKey }: AmqpContext) =>
      bindsPatterns &&
      source === nameOf(exchange) &&
      !explicit.some((pattern) => align(pattern, wordsOf(routingKey))) &&
      (wildcards === true || patterns.find(routingKey) !== undefined);
    const reader = new InboundReader(patterns, runtime.env.bodies, deserializer, routedByPattern);
    const withHooks: WithHooks = (context, work) => this.#withHooks(context, work);
    const { decode, invoke } = new ServerDispatcher(this.#name, runtime, reader, withHooks, this.#settings);

    // A headers exchange ignores keys, so Nest's bindings to one take every message.
    const isBound = type === 'fanout' || keys.length > 0 || (type === 'headers' && wildcards === true);
    const binding =
      exchange && isBound ? { exchange, routingKey: routesByKey ? keys : undefined } : { routingKey: undefined };
    const options: SubscribeOptions = { ...consuming, queue, ...binding };
    runtime.consumers.add(exchange && !isBound ? [{ owner: OWNER, options: { exchanges: [exchange] } }] : [], [
      { name: this.#name, options, decode, invoke, method: this },
    ]);
  }

  #withHooks(context: AmqpServerContext, work: () => Promise<unknown>): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const done = (): Promise<void> => {
        const finished = this.onProcessingEndHook
          ? work().finally(() => this.onProcessingEndHook(this.transportId, context))
          : work();
        return finished.then(resolve, reject);
      };
      this.onProcessingStartHook(this.transportId, context, done);
    });
  }
}
