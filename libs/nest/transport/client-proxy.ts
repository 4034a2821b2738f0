import { ClientProxy, type ReadPacket, type WritePacket } from '@nestjs/microservices';
import { Observable } from 'rxjs';
import { asAmqpError, invalidConfig, type AmqpError } from '../../core/errors.js';
import { inThisContext, waitUntilReady, type Plan, type Runtime } from '../../runtime/index.js';
import { AmqpConnection } from '../connection.js';
import { SingleResult } from '../results/single-result.js';
import { EnvelopeReader } from './envelope-reader.js';
import { TransportEvents, type AmqpTransportEvents, type AmqpTransportStatus } from './events.js';
import { nameOf, resolveTransport, typeOf, type AmqpTransportOptions, type TransportSettings } from './options.js';
import { payloadOf, serialize } from './records.js';
import { compile, createRuntime } from './runtime.js';

const OWNER = 'AmqpClientProxy';

/** Nest 12 makes packets here, and runs its dispatch hook on them. */
interface PacketFactory {
  createPacket?(pattern: unknown, data: unknown): ReadPacket<unknown>;
}

/**
 * A `ClientProxy` in the built-in RMQ transport's format; also works as `customClass` in `ClientsModule`.
 * `emit` completes on the broker's confirm, and `send` has a deadline. It connects at its first use.
 */
export class AmqpClientProxy extends ClientProxy<AmqpTransportEvents> {
  readonly #settings: TransportSettings;
  /** About the options. Logged at the start, since the app's logger may not be set before. */
  readonly #warnings: string[] = [];
  /** Empty when it sends straight to the queue. */
  readonly #exchange: string;
  readonly #events = new TransportEvents(this._status$);
  #state: ClientState;

  /** Opens nothing yet. Throws `CONFIG_INVALID`. */
  constructor(options: AmqpTransportOptions | undefined) {
    super();
    this.#settings = resolveTransport(options, OWNER, this.#warnings);
    const { queue, exchange, wildcards } = this.#settings;
    const byPattern = wildcards || typeOf(exchange) === 'fanout' || nameOf(queue) === undefined;
    this.#exchange = (byPattern && nameOf(exchange)) || '';
    if (byPattern && !this.#exchange) throw invalidConfig(`Invalid ${OWNER} options: queue needs a name`);
    this.#state = this.#prepare();
  }

  /** Narrowed here rather than by the base class's type parameter, which would make this no `ClientProxy` to strict code. */
  override get status(): Observable<AmqpTransportStatus> {
    return super.status as Observable<AmqpTransportStatus>;
  }

  /** Resolves once messages can be sent. Calling it is optional. */
  async connect(): Promise<AmqpConnection> {
    const state = this.#state;
    const { runtime } = state;
    const { supervisor, env } = runtime;
    if (!state.started) {
      state.started = true;
      for (const warning of this.#warnings) env.log.warn('the options', warning);
      void runtime.start(state.plan);
      void runtime.consume();
    }
    try {
      await waitUntilReady([runtime.publishingCondition], env);
    } catch (error) {
      // It keeps trying to connect while messages wait, unless the broker has refused it.
      const isWanted =
        runtime.publisher.buffer.held.messages + runtime.rpcClient.pending > 0 && (error as AmqpError).retryable;
      if (!isWanted && !supervisor.publishing.everConnected) {
        state.failure = error as AmqpError;
        this.#replace(state);
        await runtime.abandon();
      }
      throw error;
    }
    return state.connection;
  }

  /** Awaits confirms, then closes. Like the built-in client, it connects again if it is used again. */
  async close(): Promise<void> {
    const state = this.#state;
    await state.runtime.close();
    this.#replace(state);
  }

  /** Listens to a change in the connection. */
  override on<Event extends keyof AmqpTransportEvents, Listener extends AmqpTransportEvents[Event]>(
    event: Event,
    listener: Listener,
  ): void {
    this.#events.on(event, listener);
  }

  /** The client's `AmqpConnection`, for its `stats()`. */
  unwrap<T = AmqpConnection>(): T {
    return this.#state.connection as T;
  }

  /** Cold: each subscription sends a request. Fails with `RPC_TIMEOUT` if a reply takes longer than `timeoutMs`. */
  override send<TResult = unknown, TInput = unknown>(pattern: unknown, data: TInput): Observable<TResult> {
    if (isNil(pattern) || isNil(data)) return super.send(pattern, data);
    return new Observable<TResult>((observer) =>
      this.publish(this.#packetOf(pattern, data), this.createObserver(inThisContext(observer))),
    );
  }

  /** Sent whether or not anyone subscribes. Completes on the broker's confirm, and can be awaited. */
  override emit<TResult = undefined, TInput = unknown>(
    pattern: unknown,
    data: TInput,
  ): Observable<TResult> & Promise<undefined> {
    const result = new SingleResult<TResult>(this.#state.runtime.publisher.reportUnobserved);
    const [resolve, reject] = [() => result.resolve(undefined as TResult), (error: Error) => result.reject(error)];
    if (isNil(pattern) || isNil(data)) super.emit(pattern, data).subscribe({ error: reject });
    else this.#emit(this.#packetOf(pattern, data), resolve, reject);
    return result as Observable<TResult> as Observable<TResult> & Promise<undefined>;
  }

  protected dispatchEvent<T = unknown>(packet: ReadPacket<unknown>): Promise<T> {
    return new Promise((resolve, reject) => this.#emit(packet, () => resolve(undefined as T), reject));
  }

  protected publish(packet: ReadPacket<unknown>, callback: (packet: WritePacket<unknown>) => void): () => void {
    const state = this.#running();
    const { rpcClient, env } = state.runtime;
    const deliver = (reply: unknown) => callback(state.failure ? { err: state.failure } : (reply as WritePacket));
    const observer = {
      next: deliver,
      complete: () => undefined,
      error: (err: AmqpError) => deliver(err.code === 'RPC_REMOTE' ? err.remote : { err, isDisposed: true }),
    };
    try {
      const id = rpcClient.newId();
      const { routingKey, payload, options } = this.#serialize({ ...packet, id });
      const reader = new EnvelopeReader(env.bodies, this.#settings.deserializer);
      return rpcClient.request(this.#exchange, routingKey, payload, options, reader, observer, id);
    } catch (error) {
      callback({ err: asAmqpError(error, 'INVALID_MESSAGE') });
      return () => undefined;
    }
  }

  #emit(packet: ReadPacket<unknown>, resolve: () => void, reject: (error: AmqpError) => void): void {
    try {
      const { routingKey, payload, options } = this.#serialize(packet);
      const state = this.#running();
      const listener = { resolve, reject: (error: AmqpError) => reject(state.failure ?? error) };
      state.runtime.publisher.publish(this.#exchange, routingKey, payload, options, listener);
    } catch (error) {
      reject(asAmqpError(error, 'INVALID_MESSAGE'));
    }
  }

  #serialize(packet: ReadPacket<unknown> & { id?: string }) {
    const { queue, serializer, runtime } = this.#settings;
    const routingKey = this.#exchange ? String(this.normalizePattern(packet.pattern as string)) : (nameOf(queue) ?? '');
    const { envelope, options } = serialize(packet, serializer, runtime.defaults?.publish?.headers);
    return { routingKey, payload: payloadOf(envelope, options), options };
  }

  #packetOf(pattern: unknown, data: unknown): ReadPacket<unknown> {
    return (this as unknown as PacketFactory).createPacket?.(pattern, data) ?? { pattern, data };
  }

  /** A message waits for the connection under its own deadline. */
  #running(): ClientState {
    if (!this.#state.started) this.connect().catch(() => undefined);
    return this.#state;
  }

  #prepare(): ClientState {
    const { queue, exchange, consuming, runtime: options } = this.#settings;
    const name = options.name ?? `${OWNER}(${this.#exchange || nameOf(queue)})`;
    const startup = { ...options.startup, wait: false };
    const runtime = createRuntime({ ...options, name, startup }, this.#settings, OWNER);
    // As the built-in client does, so that a message sent before the server's first start is kept.
    const source = this.#exchange || !consuming.routingKey ? undefined : nameOf(exchange);
    const routingKey = typeOf(exchange) === 'headers' ? undefined : consuming.routingKey;
    const topology = {
      exchanges: exchange ? [exchange] : [],
      queues: queue && !this.#exchange ? [queue] : [],
      bindings: source ? [{ exchange: source, queue: nameOf(queue), routingKey }] : [],
    };
    runtime.consumers.add([{ owner: OWNER, options: topology }], []);
    this.#events.follow(runtime);
    return { runtime, plan: compile(runtime, OWNER), connection: new AmqpConnection(runtime), started: false };
  }

  #replace(state: ClientState): void {
    if (this.#state === state) this.#state = this.#prepare();
  }
}

/** The client's runtime, from its first use to its close. A client that is used again gets a new one. */
interface ClientState {
  readonly runtime: Runtime;
  readonly plan: Plan;
  readonly connection: AmqpConnection;
  started: boolean;
  /** Why it never connected. The messages that waited for the connection fail with this. */
  failure?: AmqpError;
}

function isNil(value: unknown): boolean {
  return value === undefined || value === null;
}
