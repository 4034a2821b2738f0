import type { Delivery } from '../../core/driver.js';
import { storedOrigin } from '../message/stored-format.js';
import { Unprocessable } from '../message/unprocessable.js';
import type { Environment } from '../pipeline/environment.js';
import type { ExchangeTypes } from '../plan/bindings.js';
import type { HandlerPlan, QueuePlan } from '../plan/plan.js';
import { Router, type Target } from '../plan/router.js';
import type { Copier } from '../publishing/copier.js';
import { destinationOf } from '../publishing/pending-publish.js';
import type { ConsumerSession } from './consumer-session.js';
import { DeliveryAttempt } from './delivery-attempt.js';
import { HandlerRunner } from './handler-runner.js';
import type { Ruling } from './poison-detector.js';
import { Settler } from './settler.js';

/** Gives each delivery of one queue to the one handler that it is for. */
export class Dispatcher {
  readonly #workers = new Map<string, HandlerRunner>();
  #routing: { readonly router: Router; readonly defaultHandler: HandlerPlan } | undefined;

  constructor(
    private readonly copier: Copier,
    private readonly env: Environment,
  ) {}

  workerOf(handler: HandlerPlan): HandlerRunner {
    let worker = this.#workers.get(handler.name);
    if (worker === undefined) {
      const fates = new Settler(handler, this.copier, this.env.log, (job) => this.#assign(job));
      this.#workers.set(handler.name, (worker = new HandlerRunner(handler, fates, this.env)));
    }
    return worker;
  }

  /** Takes `plan` into use, unless it has problems. The unstarted jobs of handlers that are gone are handed back. */
  route(plan: QueuePlan, types: ExchangeTypes, problems: string[]): void {
    const router = new Router(plan, types, problems);
    if (problems.length > 0) return;
    this.#routing = { router, defaultHandler: plan.defaultHandler };
    for (const [name, worker] of this.#workers) {
      // A name can be cancelled and taken by another handler between two calls.
      if (plan.handlers.some((handler) => handler.name === name && handler.invoke === worker.handler.invoke)) continue;
      for (const job of worker.withdraw()) job.settle('release');
      this.#workers.delete(name);
    }
  }

  dispatch(delivery: Delivery, intake: ConsumerSession, sequence: number, ruling: Ruling): void {
    if (this.#routing === undefined) return void intake.settle(delivery, 'release');
    const { router, defaultHandler } = this.#routing;
    const origin = storedOrigin(delivery);
    const exchange = origin?.exchange ?? delivery.exchange;
    const { headers } = delivery.properties;
    let routingKey = origin?.routingKey ?? delivery.routingKey;
    let target: Target | undefined = router.match(exchange, routingKey, headers);

    // The broker also routes by the keys in a CC header. The one that brought the message here then is its key.
    const copyKeys = target === undefined && Array.isArray(headers?.CC) ? (headers.CC as unknown[]) : undefined;
    const copyKey = copyKeys?.find(
      (key): key is string => typeof key === 'string' && !!router.match(exchange, key, headers),
    );
    if (copyKey !== undefined) target = router.match(exchange, (routingKey = copyKey), headers);
    target ??= router.fallback(exchange, routingKey, headers);

    // A stream also holds what other readers' bindings brought.
    if (target === undefined && intake.stream) return void intake.settle(delivery, 'accept');

    const worker = this.workerOf(target?.handler ?? defaultHandler);
    const job = new DeliveryAttempt(
      delivery,
      intake,
      sequence,
      worker,
      target,
      exchange,
      routingKey,
      (origin?.attempts ?? 0) + 1,
    );
    job.alone ||= ruling === 'alone';
    if (ruling !== 'park') return this.#assign(job);
    const problem = `It was delivered ${delivery.deliveryCount} times without being settled, and may be killing its consumer`;
    worker.fates.giveUp(job, new Unprocessable('redelivered', problem));
  }

  /** Takes out every job that hasn't started. */
  withdraw(): DeliveryAttempt[] {
    return [...this.#workers.values()].flatMap((worker) => worker.withdraw());
  }

  #assign(job: DeliveryAttempt): void {
    if (job.target !== undefined) return job.worker.add(job);
    const { defect } = job.delivery;
    const problem = `No handler of queue '${job.intake.queue}' takes a message to ${destinationOf(job.exchange, job.routingKey)}`;
    job.worker.fates.fail(
      job,
      defect ? new Unprocessable('undecodable', defect) : new Unprocessable('unmatched', problem),
    );
  }
}
