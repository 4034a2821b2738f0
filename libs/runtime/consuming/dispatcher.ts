import type { Delivery } from '../../core/driver.js';
import type { Invoke } from '../message/handler-call.js';
import { storedOrigin } from '../message/stored-format.js';
import { Unprocessable } from '../message/unprocessable.js';
import type { ExchangeTypes } from '../plan/bindings.js';
import type { HandlerPlan, QueuePlan } from '../plan/plan.js';
import { Router, type Target } from '../plan/router.js';
import type { ConsumerSession } from './consumer-session.js';
import { DeliveryAttempt } from './delivery-attempt.js';
import type { HandlerRunner } from './handler-runner.js';
import type { Treatment } from './poison-detector.js';

/** Gives each delivery of one queue to the one handler that it is for. */
export class Dispatcher {
  /** By `invoke`, which tells handlers apart: a name can be cancelled and taken again. */
  readonly #runners = new Map<Invoke, HandlerRunner>();
  #routing: { readonly router: Router; readonly defaultHandler: HandlerPlan } | undefined;

  constructor(private readonly createRunner: (handler: HandlerPlan) => HandlerRunner) {}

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
    for (const [invoke, runner] of this.#runners) {
      if (plan.handlers.some((handler) => handler.invoke === invoke)) continue;
      for (const attempt of runner.withdraw()) attempt.settle('release');
      this.#runners.delete(invoke);
    }
  }

  dispatch(delivery: Delivery, session: ConsumerSession, sequence: number, treatment: Treatment): void {
    if (this.#routing === undefined) return void session.settle(delivery, 'release');
    const { router, defaultHandler } = this.#routing;
    const origin = storedOrigin(delivery);
    const exchange = origin?.exchange ?? delivery.exchange;
    const { headers } = delivery.properties;
    let routingKey = origin?.routingKey ?? delivery.routingKey;
    let target: Target | undefined = router.match(exchange, routingKey, headers);

    // The broker also routes by the keys in a CC header. If one of them brought the message here, it counts as its key.
    const copyKeys = target === undefined && Array.isArray(headers?.CC) ? (headers.CC as unknown[]) : undefined;
    const copyKey = copyKeys?.find(
      (key): key is string => typeof key === 'string' && !!router.match(exchange, key, headers),
    );
    if (copyKey !== undefined) target = router.match(exchange, (routingKey = copyKey), headers);
    target ??= router.fallback(exchange, routingKey, headers);

    // A stream also holds the messages that other readers' bindings brought.
    if (target === undefined && session.stream) return void session.settle(delivery, 'accept');

    const runner = this.runnerOf(target?.handler ?? defaultHandler);
    const { settler } = runner;
    const number = (origin?.attempts ?? 0) + 1;
    const attempt = new DeliveryAttempt(delivery, session, sequence, settler, target, exchange, routingKey, number);
    attempt.alone ||= treatment === 'alone';
    if (treatment !== 'park') return runner.add(attempt);
    const problem = `It was delivered ${delivery.deliveryCount} times without being settled, and may be killing its consumer`;
    settler.giveUp(attempt, new Unprocessable('redelivered', problem));
  }

  /** Removes every attempt that hasn't started. */
  withdraw(): DeliveryAttempt[] {
    return [...this.#runners.values()].flatMap((runner) => runner.withdraw());
  }
}
