import type {
  PublishAllOptions,
  PublishAllResult,
  PublishConfirm,
  Publisher,
  PublishOptions,
  PublishOutcome,
  PublishRequest,
  Runtime,
} from '../runtime/index.js';
import type { MessageContract, OptionsArgument, PayloadInputOf, WithParams } from './contract.js';
import type { AwaitableObservable } from './results/awaitable.js';
import { BulkConfirmation } from './results/bulk-confirmation.js';
import { SingleResult } from './results/single-result.js';

/**
 * The outcome of one publish: await it, or subscribe. The message is sent whether or not anyone does, and once however
 * many do. It fails with an `AmqpError`.
 */
export type Confirmation = AwaitableObservable<PublishConfirm>;

/** An item of `publishAll` that goes by a contract. */
export type ContractPublishRequest<C extends MessageContract> = C extends unknown
  ? { contract: C; payload: PayloadInputOf<C> } & (object extends WithParams<C, unknown>
      ? { options?: WithParams<C, PublishOptions> }
      : { options: WithParams<C, PublishOptions> })
  : never;

/** What a source's items must be, given the contracts that they name. */
type Fitting<Item> = Item extends { contract: infer C extends MessageContract }
  ? ContractPublishRequest<C>
  : PublishRequest;

type Source<Item> = Iterable<Item> | AsyncIterable<Item>;

/** Publishes persistent messages and reports what the broker did with each. No method throws synchronously. */
export class AmqpPublisher {
  readonly #publisher: Publisher;

  /** @internal */
  constructor(runtime: Runtime) {
    this.#publisher = runtime.publisher;
  }

  /** Bytes go as they are, and must not change until the outcome; everything else goes as JSON. */
  publish(exchange: string, routingKey: string, payload: unknown, options?: PublishOptions): Confirmation;
  /** Publishes by a contract, with `params` for its key. A payload that its schema refuses is `INVALID_MESSAGE`. */
  publish<C extends MessageContract>(
    contract: C,
    payload: PayloadInputOf<C>,
    ...options: OptionsArgument<C, PublishOptions>
  ): Confirmation;
  publish(to: string | MessageContract, second: unknown, third?: unknown, options?: PublishOptions): Confirmation {
    const confirmation = new SingleResult<PublishConfirm>(this.#publisher.reportUnobserved);
    if (typeof to === 'string') this.#publisher.publish(to, second as string, third, options, confirmation);
    else this.#publisher.publish(to, '', second, third as PublishOptions, confirmation);
    return confirmation.public;
  }

  /** Publishes straight to a queue. */
  sendToQueue(queue: string, payload: unknown, options?: PublishOptions): Confirmation {
    return this.publish('', queue, payload, options);
  }

  /**
   * The id up to which the stream has this producer's messages, or 0: a restarted producer goes on after it. On a super
   * stream it is the lowest of the partitions'. Needs `rabbitStream()`.
   */
  lastPublishingId(stream: string, producer: string): Promise<bigint> {
    return this.#publisher.lastPublishingId(stream, producer);
  }

  /**
   * Publishes all that `source` gives, pulling only as the window frees. It starts at once and emits each message's
   * outcome. Awaited, it gives `{ confirmed }`. If any failed, it ends with a `PublishAllError`, after the last outcome.
   */
  publishAll(
    source: Source<PublishRequest>,
    options?: PublishAllOptions,
  ): AwaitableObservable<PublishOutcome, PublishAllResult>;
  /** The same, where items may be `{ contract, payload, options }`. */
  publishAll<Item extends { contract: MessageContract } | PublishRequest>(
    source: Source<Item> & NoInfer<Source<Fitting<Item>>>,
    options?: PublishAllOptions,
  ): AwaitableObservable<PublishOutcome, PublishAllResult>;
  publishAll(source: Source<unknown>, options?: PublishAllOptions) {
    return new BulkConfirmation(this.#publisher, source as Source<PublishRequest>, options).public;
  }
}
