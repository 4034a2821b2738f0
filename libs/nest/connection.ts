import type { Observable } from 'rxjs';
import { invalidConfig } from '../core/errors.js';
import { callback, refuse } from '../core/schema.js';
import {
  rpcOptions,
  subscribeOptions,
  type AmqpContext,
  type AmqpEvent,
  type BatchOptions,
  type ConnectionStats,
  type ConnectionStatus,
  type QueueDepth,
  type RpcOptions,
  type Runtime,
  type SubscribeOptions,
  type SubscriptionState,
} from '../runtime/index.js';
import type { Answer, ContextOf, MessageContract, PayloadOf, ReplyInputOf, RpcContract } from './contract.js';
import { readArguments, type ContractOptions } from './discovery/arguments.js';
import { functionInvoker } from './discovery/function-invoker.js';
import { answering } from './discovery/replies.js';
import { DEFAULT_CONNECTION } from './options.js';
import { observeEvents, observeStatus } from './status.js';

/** One handler on its queue. */
export interface AmqpSubscription {
  /** The handler's `name` option, or else `Class.method`. */
  readonly name: string;
  /** The queue's name on the broker. A temporary queue gets a new one with each connection. */
  readonly queue: string;
  /** Whether its queue is being consumed now. */
  readonly state: SubscriptionState;
  /** Stops the whole queue's deliveries and hands back what hasn't started. Running handlers finish, and aren't awaited. */
  pause(): Promise<void>;
  /** Starts a paused or disabled queue, and resolves once it consumes or, where order is kept, only waits for running handlers. */
  resume(): Promise<void>;
  /** Removes this handler for good. The queue's other handlers go on, and a durable queue keeps its bindings. */
  cancel(): Promise<void>;
}

/** One named connection: its state, and its subscriptions at run time. */
export class AmqpConnection {
  /** The module's `name` option, or `'default'`. */
  readonly name: string;
  /** The status now, then each change. Completes after `closed`. */
  readonly status$: Observable<ConnectionStatus>;
  /** Retries, parked and discarded messages, timeouts and breakers, from now on. Completes after `closed`. */
  readonly events$: Observable<AmqpEvent>;

  readonly #runtime: Runtime;
  #unnamed = 0;

  /** @internal */
  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.name = runtime.env.options.name ?? DEFAULT_CONNECTION;
    this.status$ = observeStatus(runtime);
    this.events$ = observeEvents(runtime);
  }

  /** The latest value of `status$`. */
  get status(): ConnectionStatus {
    return this.#runtime.health.status;
  }

  /** This process's counts since it started, and each subscription's state. It asks nothing of the broker. */
  stats(): ConnectionStats {
    return this.#runtime.stats();
  }

  /** Asks the broker how many messages a queue and its side queues hold. It takes none of them. */
  depth(queue: string): Promise<QueueDepth> {
    return this.#runtime.depth(queue);
  }

  /**
   * Adds a handler, as `@AmqpSubscribe` does but without pipes, guards, interceptors or filters.
   * Resolves once it consumes or, during the boot, once its queue is declared.
   */
  subscribe<T = unknown>(
    options: SubscribeOptions & { batch: BatchOptions },
    handler: (payloads: T[], contexts: AmqpContext[]) => unknown,
  ): Promise<AmqpSubscription>;
  /** Adds a handler that gets each message by itself, with no enhancers. Resolves once it consumes. */
  subscribe<T = unknown>(
    options: SubscribeOptions,
    handler: (payload: T, context: AmqpContext) => unknown,
  ): Promise<AmqpSubscription>;
  /** The same for a contract's messages, which its schema checks. */
  subscribe<C extends MessageContract>(
    contract: C,
    options: ContractOptions<SubscribeOptions> & { batch: BatchOptions },
    handler: (payloads: PayloadOf<C>[], contexts: ContextOf<C>[]) => unknown,
  ): Promise<AmqpSubscription>;
  /** Adds a handler for a contract's messages, which its schema checks. Resolves once it consumes. */
  subscribe<C extends MessageContract>(
    contract: C,
    options: ContractOptions<SubscribeOptions>,
    handler: (payload: PayloadOf<C>, context: ContextOf<C>) => unknown,
  ): Promise<AmqpSubscription>;
  subscribe(...args: unknown[]): Promise<AmqpSubscription> {
    return this.#add(args, false);
  }

  /** Adds a handler for requests, as `@AmqpRpc` does but with no enhancers. Resolves as `subscribe` does. */
  respond<T = unknown>(
    options: RpcOptions,
    handler: (payload: T, context: AmqpContext) => unknown,
  ): Promise<AmqpSubscription>;
  /** The same for a contract's requests, whose payloads and replies its schemas check. */
  respond<C extends RpcContract>(
    contract: C,
    options: ContractOptions<RpcOptions>,
    handler: (payload: PayloadOf<C>, context: ContextOf<C>) => Answer<ReplyInputOf<C>>,
  ): Promise<AmqpSubscription>;
  respond(...args: unknown[]): Promise<AmqpSubscription> {
    return this.#add(args, true);
  }

  /** By handler name, `Class.method` unless it was given one. Throws `CONFIG_INVALID` for an unknown name. */
  subscription(name: string): AmqpSubscription {
    this.#runtime.consumerOf(name);
    return this.#handleOf(name);
  }

  /**
   * Stops consuming for good, lets running handlers finish and awaits confirms, within `shutdownTimeoutMs`.
   * Publishing goes on working. A shutdown does this by itself.
   */
  drain(): Promise<void> {
    return this.#runtime.drain(false);
  }

  async #add(args: unknown[], answers: boolean): Promise<AmqpSubscription> {
    const subject = 'Invalid subscription';
    const problems: string[] = [];
    const handlerAt = args.length > 2 ? 2 : 1;
    const { given, contract } = readArguments(args.slice(0, handlerAt), problems);
    const options = (answers ? rpcOptions : subscribeOptions)(given, '', problems);
    const method = callback<(...args: unknown[]) => unknown>()(args[handlerAt], 'the handler', problems);
    refuse(subject, problems);
    if ((options.connection ?? this.name) !== this.name) {
      throw invalidConfig(`${subject}: connection is '${options.connection}', but this one is '${this.name}'`);
    }
    const name = options.name ?? `subscription#${++this.#unnamed}`;
    const invoke = functionInvoker(name, method, options, this.#runtime.env.log);
    const source = { name, options, method, invoke, contract };
    await this.#runtime.subscribe(answers ? answering(source, this.#runtime) : source);
    return this.#handleOf(name);
  }

  #handleOf(name: string): AmqpSubscription {
    const runtime = this.#runtime;
    const { consumers } = runtime;
    return {
      name,
      get queue() {
        return consumers.find(name)?.queue ?? '';
      },
      get state() {
        return consumers.find(name)?.state ?? (consumers.catalog.has(name) ? 'starting' : 'stopped');
      },
      pause: async () => runtime.consumerOf(name).pause('user'),
      resume: () => runtime.resume(name),
      cancel: () => consumers.remove(name),
    };
  }
}
