import type { Delivery } from '../../core/driver.js';
import type { Invoke } from '../message/handler-call.js';
import { HEADER, storedOrigin, storedWaitMs } from '../message/stored-format.js';
import { Unprocessable } from '../message/unprocessable.js';
import type { ExchangeTypes } from '../plan/bindings.js';
import type { HandlerPlan, QueuePlan } from '../plan/plan.js';
import { Router } from '../plan/router.js';
import type { ConsumerSession } from './consumer-session.js';
import { DeliveryAttempt } from './delivery-attempt.js';
import type { HandlerRunner } from './handler-runner.js';
import { InterruptedRetries } from './interrupted-retries.js';
import type { Arrival, Treatments } from './poison-detector.js';

/** Gives each delivery of one queue to the one handler that it is for. */
export class Dispatcher {
  /** By `invoke`, which tells handlers apart: a name can be cancelled and taken again. */
  readonly #runners = new Map<Invoke, HandlerRunner>();
  /** Those of cancelled handlers that still had work. */
  #retired: HandlerRunner[] = [];
  readonly #interrupted = new InterruptedRetries();
  #routing: { readonly router: Router; readonly defaultHandler: HandlerPlan } | undefined;

  constructor(
    private readonly createRunner: (handler: HandlerPlan) => HandlerRunner,
    /** A parked message still shows the attempts of the handler that parked it, which are not this queue's. */
    private readonly isDeadQueue: boolean,
  ) {}

  get runners(): HandlerRunner[] {
    return [...this.#runners.values(), ...this.#retired];
  }

  runnerOf(handler: HandlerPlan): HandlerRunner {
    let runner = this.#runners.get(handler.invoke);
    if (runner === undefined) this.#runners.set(handler.invoke, (runner = this.createRunner(handler)));
    return runner;
  }

  /** Routes by `plan` from now on, unless it has problems. What waits for a handler that is gone is handed back. */
  route(plan: QueuePlan, types: ExchangeTypes, problems: string[]): void {
    const router = new Router(plan, types, problems);
    if (problems.length > 0) return;
    this.#routing = { router, defaultHandler: plan.defaultHandler };
    const wanted = new Set(plan.handlers.map(({ invoke }) => invoke));
    for (const [invoke, runner] of this.#runners) {
      if (wanted.has(invoke)) continue;
      for (const attempt of runner.withdraw()) attempt.settle('release');
      runner.flow.end();
      this.#runners.delete(invoke);
      this.#retired = [...this.#retired, runner].filter(({ idle }) => !idle);
    }
  }

  treatmentsFor(session: ConsumerSession): Treatments {
    const attemptAt = ({ delivery, sequence }: Arrival) => this.#attemptAt(delivery, session, sequence);
    return {
      run: (delivery, sequence, alone) => {
        const attempt = this.#attemptAt(delivery, session, sequence);
        if (attempt === undefined) return;
        attempt.alone ||= alone || attempt.waitLeftMs !== undefined;
        attempt.settler.schedule(attempt);
      },
      park: (arrival) => {
        const problem = `It was delivered ${arrival.history.count} times without being settled, and may be killing its consumer`;
        attemptAt(arrival)?.fail(new Unprocessable('redelivered', problem));
      },
      requeue: async (arrival, redeliveries, waits) => {
        const attempt = attemptAt(arrival);
        return attempt === undefined || attempt.settler.requeue(attempt, redeliveries, waits);
      },
    };
  }

  /** For a hand-back after which the retries that wait in place go on where they were. */
  rememberRetries(): void {
    this.#interrupted.remember(this.runners.flatMap((runner) => runner.dueAttempts));
  }

  /** Removes every attempt that hasn't started. */
  withdraw(): DeliveryAttempt[] {
    return [...this.#runners.values()].flatMap((runner) => runner.withdraw());
  }

  /** `undefined` if the delivery needed no handler, and has been settled. */
  #attemptAt(delivery: Delivery, session: ConsumerSession, sequence: number): DeliveryAttempt | undefined {
    if (this.#routing === undefined) return void session.settle(delivery, 'release');
    const { router, defaultHandler } = this.#routing;
    const { properties } = delivery;
    const origin = storedOrigin(delivery);
    let { exchange, routingKey } = origin ?? delivery;
    let target = router.match(exchange, routingKey, properties.headers);
    const other = target ? undefined : router.matchOtherAddress(exchange, properties);
    if (other) ({ exchange, routingKey, target } = other);
    target ??= router.fallback(exchange, routingKey, properties.headers);
    // A stream also holds the messages that other readers' bindings brought.
    if (target === undefined && session.stream) return void session.settle(delivery, 'accept');

    const { settler } = this.runnerOf(target?.handler ?? defaultHandler);
    const isParked = this.isDeadQueue && properties.headers?.[HEADER.reason] !== undefined;
    const interrupted = target && this.#interrupted.take(delivery);
    const number = interrupted?.number ?? (isParked ? 0 : (origin?.attempts ?? 0)) + 1;
    const attempt = new DeliveryAttempt(delivery, session, sequence, settler, target, exchange, routingKey, number);
    const waitMs = interrupted ? interrupted.dueAt - attempt.clock.now : origin && target && storedWaitMs(properties);
    if (waitMs !== undefined && waitMs > 0) attempt.waitLeftMs = waitMs;
    return attempt;
  }
}
