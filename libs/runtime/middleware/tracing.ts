import { AmqpError, messageOf } from '../../core/errors.js';
import type {
  ConnectionInfo,
  Failure,
  Hooks,
  Instrumentation,
  Operation,
  Readings,
  Sending,
  SubscriptionInfo,
} from '../../core/instrumentation.js';
import type { OutboundProperties } from '../../core/message.js';
import type { DeliveryAttempt } from '../consuming/delivery-attempt.js';
import { causeOf, describeError, Unprocessable } from '../message/unprocessable.js';
import type { HandlerPlan } from '../plan/plan.js';
import type { Log } from '../support/log.js';
import { synchronous } from '../support/promises.js';

const MAX_FAILURE_LENGTH = 8_192;

/** Calls an instrumentation's hooks, so that no fault of theirs reaches a message. Without one there is no observer. */
export class Observer {
  readonly #guard: Guard;
  readonly #hooks: Hooks | undefined;
  #unwatch: (() => void) | undefined;

  constructor(instrumentation: Instrumentation, connection: ConnectionInfo, log: Log) {
    this.#guard = new Guard(log);
    this.#hooks = this.#guard.call(() => instrumentation.attach(connection));
  }

  watch(read: () => Readings): void {
    this.#unwatch ??= this.#guard.call(() => this.#hooks?.watch(read));
  }

  close(): void {
    this.#guard.call(() => this.#unwatch?.());
    this.#unwatch = undefined;
  }

  detach(work: () => void): void {
    this.#guard.around((once) => this.#hooks?.detach(once), work);
  }

  /** Gives `properties` the headers that carry the context. */
  send(
    kind: Sending['kind'],
    exchange: string,
    routingKey: string,
    properties: OutboundProperties,
    parent?: Observation,
  ): Observation {
    const operation = this.#guard.call(() =>
      this.#hooks?.send({ kind, exchange, routingKey, ...identify(properties), parent: parent?.operation }),
    );
    this.#guard.call(() => {
      if (operation?.headers) properties.headers = { ...properties.headers, ...operation.headers };
    });
    return new Observation(operation, this.#guard);
  }

  /** For a message that couldn't even be put together. Its destination may be anything. */
  refuse(kind: Sending['kind'], exchange: unknown, routingKey: unknown, error: AmqpError): void {
    this.send(kind, textOf(exchange) ?? '', textOf(routingKey) ?? '', {}).end(error);
  }

  process(handler: HandlerPlan, jobs: readonly DeliveryAttempt[]): Observation {
    const messages = jobs.map(({ exchange, routingKey, attempt, delivery, context, observation }) => ({
      exchange,
      routingKey,
      ...identify(delivery.properties),
      attempt,
      offset: context.offset,
      repeated: observation !== undefined,
    }));
    const call = { ...subscriptionOf(handler, jobs[0].intake.queue), batch: handler.batch !== undefined, messages };
    return new Observation(
      this.#guard.call(() => this.#hooks?.process(call)),
      this.#guard,
    );
  }
}

/** One send, or one call of a handler. */
export class Observation {
  #failure: Failure | undefined;
  #ended = false;

  constructor(
    readonly operation: Operation | undefined,
    private readonly guard: Guard,
  ) {}

  run<T>(work: () => T): T {
    return this.guard.around((once) => this.operation?.run(once), work);
  }

  setPattern(pattern: string): void {
    this.guard.call(() => this.operation?.setPattern(pattern));
  }

  /** The first failure is the one that it ends with. */
  fail(error: unknown): void {
    this.#failure ??= this.guard.call(() => failureOf(error));
  }

  /** The first call wins. */
  end(error?: AmqpError): void {
    if (this.#ended) return;
    this.#ended = true;
    if (error) this.fail(error);
    this.guard.call(() => this.operation?.end(this.#failure));
  }
}

class Guard {
  constructor(private readonly log: Log) {}

  call<T>(hook: () => T): T | undefined {
    try {
      return synchronous(hook(), 'a hook');
    } catch (error) {
      this.log.error('the instrumentation', `The instrumentation failed: ${messageOf(error)}`, error);
      return undefined;
    }
  }

  /** Whatever `hook` does with it, `work` runs exactly once and before this returns, and its outcome is this call's. */
  around<T>(hook: (once: () => void) => void, work: () => T): T {
    let outcome: { value: T } | { error: unknown } | undefined;
    const settle = () => {
      try {
        return (outcome ??= { value: work() });
      } catch (error) {
        return (outcome = { error });
      }
    };
    this.call(() => hook(() => void settle()));
    const settled = settle();
    if ('error' in settled) throw settled.error;
    return settled.value;
  }
}

export function subscriptionOf({ name, options }: HandlerPlan, queue: string): SubscriptionInfo {
  const { temporary, exclusive, autoDelete } = typeof options.queue === 'object' ? options.queue : {};
  return { handler: name, queue, temporary: Boolean(temporary || exclusive || autoDelete) };
}

function identify({ messageId, correlationId, headers }: OutboundProperties) {
  return { messageId: textOf(messageId), correlationId: textOf(correlationId), headers };
}

function textOf(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

function failureOf(error: unknown): Failure {
  const cause = causeOf(error);
  return {
    type: error instanceof Unprocessable ? error.reason : typeOf(cause),
    message: describeError(cause).slice(0, MAX_FAILURE_LENGTH),
    stack: stackOf(cause)?.slice(0, MAX_FAILURE_LENGTH),
  };
}

function typeOf(error: unknown): string | undefined {
  if (error instanceof AmqpError) return error.code;
  if (stackOf(error) === undefined) return undefined;
  const { cause, stack } = error as Error;
  // An error that has taken over its cause's stack only stands in for it.
  return ((stackOf(cause) === stack ? cause : error) as Error).constructor?.name || undefined;
}

function stackOf(error: unknown): string | undefined {
  return textOf((error as Partial<Error> | null | undefined)?.stack);
}
