import { Subject, type Observer, type TeardownLogic } from 'rxjs';
import {
  BulkPublish,
  type PublishAllOptions,
  type PublishAllResult,
  type Publisher,
  type PublishOutcome,
  type PublishSource,
} from '../../runtime/index.js';
import { Awaitable } from './awaitable.js';
import { markFailure } from './unobserved.js';

/** Subscribers see each outcome from the moment they subscribe; after the last, the stream fails if any message did. */
export class BulkConfirmation extends Awaitable<PublishOutcome, PublishAllResult> {
  pending = true;

  readonly #outcomes = new Subject<PublishOutcome>();
  readonly #result: Promise<PublishAllResult>;
  #observed = false;

  constructor(publisher: Publisher, source: PublishSource, options: PublishAllOptions | undefined) {
    super(publisher.reportUnobserved);
    const bulk = new BulkPublish(publisher, (outcome) => this.#outcomes.next(outcome));
    this.#result = bulk.run(source, options);
    this.#result.then(
      () => {
        this.pending = false;
        this.#outcomes.complete();
      },
      (error: Error) => {
        this.pending = false;
        markFailure(error, this.report);
        this.#observed ||= this.#outcomes.observed;
        this.#outcomes.error(error);
        setImmediate(() => this.#observed || this.report(error));
      },
    );
  }

  attach(subscriber: Observer<PublishOutcome>): TeardownLogic {
    const subscription = this.#outcomes.subscribe(subscriber);
    // A subscriber that comes after the end has just been told the outcome.
    this.#observed ||= subscription.closed;
    return subscription;
  }

  protected promise(): Promise<PublishAllResult> {
    this.#observed = true;
    return this.#result;
  }
}
