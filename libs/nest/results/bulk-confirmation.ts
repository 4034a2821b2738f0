import { Subject, type Subscriber, type TeardownLogic } from 'rxjs';
import {
  BulkPublish,
  type Outlet,
  type PublishAllOptions,
  type PublishAllResult,
  type PublishOutcome,
  type PublishRequest,
} from '../../runtime/index.js';
import { Awaitable } from './awaitable.js';
import type { Unobserved } from './reporting-promise.js';

/** Subscribers see each outcome from the moment they subscribe; after the last, the stream fails if any message did. */
export class BulkConfirmation extends Awaitable<PublishOutcome, PublishAllResult> {
  readonly #outcomes = new Subject<PublishOutcome>();
  readonly #result: Promise<PublishAllResult>;
  #observed = false;

  constructor(
    outlet: Outlet,
    source: Iterable<PublishRequest> | AsyncIterable<PublishRequest>,
    options: PublishAllOptions | undefined,
    report: Unobserved,
  ) {
    super(report);
    const bulk = new BulkPublish(outlet, (outcome) => this.#outcomes.next(outcome));
    this.#result = bulk.run(source, options);
    this.#result.then(
      () => this.#outcomes.complete(),
      (error: unknown) => {
        this.#observed ||= this.#outcomes.observed;
        this.#outcomes.error(error);
        setImmediate(() => this.#observed || this.report(error));
      },
    );
  }

  attach(subscriber: Subscriber<PublishOutcome>): TeardownLogic {
    const subscription = this.#outcomes.subscribe(subscriber);
    // One who comes after the end is told at once.
    this.#observed ||= subscription.closed;
    return subscription;
  }

  protected promise(): Promise<PublishAllResult> {
    this.#observed = true;
    return this.#result;
  }
}
