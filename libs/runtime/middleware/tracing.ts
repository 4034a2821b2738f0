import type { Delivery } from '../../core/driver.js';
import { AmqpError, orElse } from '../../core/errors.js';
import type {
  ConnectionInfo,
  Failure,
  Operation,
  Readings,
  Receipt,
  Sending,
  SubscriptionInfo,
} from '../../core/instrumentation.js';
import type { MessageProperties } from '../../core/message.js';
import { causeLinesOf, describeWithCauses } from '../message/causes.js';
import type { IncomingMessage } from '../message/handler-call.js';
import type { Address } from '../message/outgoing-message.js';
import { causeOf, describeError, stackOf, Unprocessable } from '../message/unprocessable.js';
import type { Environment } from '../pipeline/environment.js';
import type { Extension } from '../pipeline/extension.js';
import type { HandlerPlan } from '../plan/plan.js';
import { currentContext } from '../support/async-context.js';
import { afterwards, synchronous } from '../support/promises.js';

const MAX_FAILURE_LENGTH = 8_192;

/** Reports each send, each call and the runtime's figures to the `instrumentation`, whose faults harm no message. */
export function tracing(env: Environment, connection: ConnectionInfo, read: () => Readings): Extension {
  const hooks = safely(() => env.options.instrumentation?.attach(connection));
  if (hooks === undefined) return {};
  /** The latest call with each delivery. */
  const calls = new WeakMap<Delivery, Operation | undefined>();

  function safely<T>(hook: () => T): T | undefined {
    try {
      return synchronous(hook(), 'a hook');
    } catch (error) {
      env.log.error('the instrumentation', `The instrumentation failed: ${describeWithCauses(error)}`, error);
      return undefined;
    }
  }

  function end(operation: Operation | undefined, failure: { readonly error: unknown } | undefined): void {
    safely(() => operation?.end(failure && failureOf(failure.error)));
  }

  /** Runs `work` exactly once and gives its outcome, whatever the operation does with it. */
  function runIn(operation: Operation | undefined, work: () => unknown): unknown {
    let outcome: { value: unknown } | { error: unknown } | undefined;
    const once = () => {
      try {
        return (outcome ??= { value: work() });
      } catch (error) {
        return (outcome = { error });
      }
    };
    safely(() => operation?.run(() => void once()));
    const result = once();
    if ('error' in result) throw result.error;
    return result.value;
  }

  function receiptOf({ delivery, context }: IncomingMessage): Receipt {
    const { exchange, routingKey, properties, attempt, offset } = context;
    const { headers } = properties;
    const messageId = textOf(properties.messageId);
    const correlationId = textOf(properties.correlationId);
    return { exchange, routingKey, messageId, correlationId, headers, attempt, offset, repeated: calls.has(delivery) };
  }

  env.events.on('sendRefused', (kind, address, error) => {
    const operation = safely(() => hooks.send(sendingOf(kind, address, {})));
    end(operation, { error });
  });

  return {
    start(closed) {
      const unwatch = safely(() => hooks.watch(read));
      closed.addEventListener('abort', () => safely(() => unwatch?.()));
    },

    publish: (next) => (message, done) => {
      // First, so that the span describes the message as its transformer left it.
      env.messages.encode(message);
      const { kind, properties, request } = message;
      const parent = request && calls.get(request.delivery);
      const operation = safely(() => hooks.send(sendingOf(kind, message, properties, parent)));
      if (operation?.headers) properties.headers = { ...properties.headers, ...operation.headers };
      next(message, (error) => {
        end(operation, error && { error });
        done(error);
      });
    },

    consume: (handler, next) => (call) => {
      const { messages } = call;
      const { queue, temporary } = subscriptionInfoOf(handler, messages[0].context.queue);
      const batch = handler.batch !== undefined;
      const operation = safely(() =>
        hooks.process({ handler: handler.name, queue, temporary, batch, messages: messages.map(receiptOf) }),
      );
      for (const { delivery } of messages) calls.set(delivery, operation);
      const invoke = () => {
        call.settleIn = currentContext();
        return next(call);
      };
      return afterwards(
        () => runIn(operation, invoke),
        (thrown) => {
          safely(() => call.pattern !== undefined && operation?.setPattern(call.pattern));
          end(operation, messages.find(({ failure }) => failure)?.failure ?? thrown);
        },
      );
    },
  };
}

export function subscriptionInfoOf({ name, options }: HandlerPlan, queue: string): SubscriptionInfo {
  const { temporary, exclusive, autoDelete } = typeof options.queue === 'object' ? options.queue : {};
  return { handler: name, queue, temporary: Boolean(temporary || exclusive || autoDelete) };
}

function sendingOf(kind: Sending['kind'], to: Address, properties: MessageProperties, parent?: Operation): Sending {
  const { exchange, routingKey } = to;
  const { messageId, correlationId, headers } = properties;
  return {
    kind,
    exchange,
    routingKey,
    messageId: textOf(messageId),
    correlationId: textOf(correlationId),
    headers,
    parent,
  };
}

function textOf(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

function failureOf(error: unknown): Failure {
  const cause = causeOf(error);
  const lines = [stackOf(cause)?.slice(0, MAX_FAILURE_LENGTH) ?? '', ...causeLinesOf(cause)];
  return {
    type: error instanceof Unprocessable ? error.reason : orElse(() => errorTypeOf(cause), undefined),
    message: describeError(cause).slice(0, MAX_FAILURE_LENGTH),
    stack: lines.join('\nCaused by: ').trim() || undefined,
  };
}

function errorTypeOf(error: unknown): string | undefined {
  if (error instanceof AmqpError) return error.code;
  if (stackOf(error) === undefined) return undefined;
  const { cause, stack } = error as Error;
  // An error with the same stack as its cause is only a wrapper, so the cause names the type.
  return ((stackOf(cause) === stack ? cause : error) as Error).constructor?.name || undefined;
}
