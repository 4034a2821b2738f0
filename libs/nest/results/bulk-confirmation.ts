import { Subject, type Subscriber, type TeardownLogic } from 'rxjs';
import {
  BulkPublish,
  type PublishAllOptions,
  type PublishAllResult,
  type PublishOutcome,
  type PublishRequest,
} from '../../runtime/publishing/bulk.js';
import type { Publisher } from '../../runtime/publishing/publisher.js';
import { Awaitable } from './awaitable.js';

/** Subscribers see each outcome from the moment they subscribe; the stream itself fails only if the source does. */
export class BulkConfirmation extends Awaitable<PublishOutcome, PublishAllResult> {
  readonly #outcomes = new Subject<PublishOutcome>();
  readonly #result: Promise<PublishAllResult>;
  #awaited = false;
  #subscribed = false;

  constructor(
    publisher: Publisher,
    source: Iterable<PublishRequest> | AsyncIterable<PublishRequest>,
    options: PublishAllOptions | undefined,
  ) {
    super(publisher.reportUnobserved);
    const bulk = new BulkPublish(publisher, (outcome) => this.#outcomes.next(outcome));
    this.#result = bulk.run(source, options);
    this.#result.then(
      () => this.#outcomes.complete(),
      (error: unknown) => {
        if (bulk.complete) this.#outcomes.complete();
        else this.#outcomes.error(error);
        // Outcomes can pass a subscriber unread, so only an error that reached one counts as observed.
        setImmediate(() => this.#awaited || (this.#subscribed && !bulk.complete) || this.report(error));
      },
    );
  }

  attach(subscriber: Subscriber<PublishOutcome>): TeardownLogic {
    this.#subscribed = true;
    return this.#outcomes.subscribe(subscriber);
  }

  protected promise(): Promise<PublishAllResult> {
    this.#awaited = true;
    return this.#result;
  }
}
