import type { PublishOptions } from '../runtime/options/publish-options.js';
import type {
  PublishAllOptions,
  PublishAllResult,
  PublishOutcome,
  PublishRequest,
} from '../runtime/publishing/bulk.js';
import type { PublishConfirm, Publisher } from '../runtime/publishing/publisher.js';
import type { Runtime } from '../runtime/runtime.js';
import type { AwaitableObservable } from './results/awaitable.js';
import { BulkConfirmation } from './results/bulk-confirmation.js';
import { Single } from './results/single.js';

/**
 * The outcome of one publish: await it, or subscribe. The message is sent whether or not anyone does, and once however
 * many do. It fails with an `AmqpError`.
 */
export type Confirmation = AwaitableObservable<PublishConfirm>;

/** Publishes persistent messages and reports what the broker did with each. No method throws synchronously. */
export class AmqpPublisher {
  readonly #publisher: Publisher;

  /** @internal */
  constructor(runtime: Runtime) {
    this.#publisher = runtime.publisher;
  }

  /** Bytes go as they are, and must not change until the outcome; everything else goes as JSON. */
  publish(exchange: string, routingKey: string, payload: unknown, options?: PublishOptions): Confirmation {
    const confirmation = new Single<PublishConfirm>(this.#publisher.reportUnobserved);
    this.#publisher.publish(exchange, routingKey, payload, options, confirmation);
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
   * outcome. Awaited, it gives `{ confirmed }` or rejects with a `PublishAllError`.
   */
  publishAll(
    source: Iterable<PublishRequest> | AsyncIterable<PublishRequest>,
    options?: PublishAllOptions,
  ): AwaitableObservable<PublishOutcome, PublishAllResult> {
    return new BulkConfirmation(this.#publisher, source, options).public;
  }
}
