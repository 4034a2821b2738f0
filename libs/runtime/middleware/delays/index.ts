import type { Driver } from '../../../core/driver.js';
import { asAmqpError, invalidConfig } from '../../../core/errors.js';
import { invalidMessage, refused } from '../../message/errors.js';
import { destinationOf, OutgoingMessage } from '../../message/outgoing-message.js';
import { HEADER } from '../../message/stored-format.js';
import { DEFAULT_MAX_DELAY_MS } from '../../options/delay-options.js';
import { sideQueueTypeOf } from '../../options/runtime-options.js';
import { MAX_NAME_BYTES } from '../../options/topology-options.js';
import type { Environment } from '../../pipeline/environment.js';
import type { Extension, RetryPolicy } from '../../pipeline/extension.js';
import type { HandlerPlan } from '../../plan/plan.js';
import type { Copier } from '../../publishing/copier.js';
import { scheduleWithBroker, STAND_IN_NAME, usesBrokerScheduler } from './broker-scheduler.js';
import { Ladder } from './ladder.js';
import { relayHandler, relayRetries } from './relay.js';
import { waitingProperties } from './waiting-message.js';

/**
 * The `delays` option. A delayed message carries its due time and its destination, and waits in a level of the ladder.
 * From there the broker moves it to the due queue, where any replica's relay sends it on.
 */
export function delays(env: Environment, driver: Driver, copier: Copier): Extension {
  const { delays: options } = env.options;
  if (options === undefined) return {};
  if (driver.streamsOnly) throw invalidConfig(`delays needs queues, which the ${driver.name} driver doesn't reach`);
  const now = () => driver.now?.() ?? Date.now();
  // `Date.now()` rounds down, which could make a message early by a fraction of a millisecond.
  const dueAfter = (delayMs: number) => now() + delayMs + (driver.now ? 0 : 1);
  const { maxMs = DEFAULT_MAX_DELAY_MS } = options;
  if (usesBrokerScheduler(driver, env.options))
    return { publish: delaying(maxMs, (message, delayMs) => scheduleWithBroker(message, delayMs, dueAfter(delayMs))) };
  const ladder = new Ladder({ name: STAND_IN_NAME, ...options });

  /** The message to send in its place. */
  function toLadder(message: OutgoingMessage, delayMs: number): OutgoingMessage {
    const { exchange, routingKey, properties, options, transmit } = message;
    if (Buffer.byteLength(exchange) > MAX_NAME_BYTES || Buffer.byteLength(routingKey) > MAX_NAME_BYTES)
      throw invalidMessage(`the exchange and the routing key must each have at most ${MAX_NAME_BYTES} bytes`);
    const body = env.messages.encode(message);
    const headers = { ...properties.headers, [HEADER.exchange]: exchange, [HEADER.routingKey]: routingKey };
    const schedule = { dueAt: dueAfter(delayMs), mandatory: options.mandatory ?? true };
    const waiting = waitingProperties({ ...properties, headers }, schedule) as typeof properties;
    const [level, routed] = [ladder.queueFor(delayMs), { ...options, mandatory: true }];
    const substitute = new OutgoingMessage('send', '', level, undefined, routed, waiting, undefined, transmit);
    // The publish buffer counts the body once, so the original mustn't keep it alive.
    message.payload = undefined;
    message.body = '';
    return Object.assign(substitute, { body, hold: message.hold, headerBytes: message.headerBytes });
  }

  /** A retry waits in the ladder if its handler has no retry queue for that very delay. */
  function throughLadder({ failure }: HandlerPlan, next: RetryPolicy): RetryPolicy {
    if (failure.inPlace) return next;
    return (message, error, asked) => {
      const retry = next(message, error, asked);
      if (retry === undefined || retry.place || failure.queueDelaysMs.includes(retry.delayMs)) return retry;
      const schedule = { dueAt: dueAfter(retry.delayMs), mandatory: true, queue: message.context.queue };
      const queue = ladder.queueFor(retry.delayMs);
      return { ...retry, waitAt: { queue, adapt: (copy) => waitingProperties(copy, schedule) } };
    };
  }

  return {
    handlers: [relayHandler(ladder, sideQueueTypeOf(env.options), copier, now)],

    check: ({ internal }, { queue }) =>
      !internal && queue.id === ladder.dueQueue ? `${queue.label} belongs to the delays option` : undefined,

    publish: delaying(maxMs, toLadder),

    retry: (handler, next) => (handler.internal ? relayRetries : throughLadder(handler, next)),
  };
}

/** `hold` gives the message to send in place of one that isn't due yet. */
function delaying(
  maxMs: number,
  hold: (message: OutgoingMessage, delayMs: number) => OutgoingMessage,
): Extension['publish'] {
  return (next) => (message, done) => {
    const { delayMs, deliverAt } = message.options;
    if (delayMs === undefined && deliverAt === undefined) return next(message, done);
    let outgoing: OutgoingMessage;
    try {
      const leftMs = delayOf(message);
      if (leftMs > maxMs) throw invalidMessage(`a delay of ${leftMs} ms is above delays.maxMs (${maxMs})`);
      outgoing = leftMs > 0 ? hold(message, leftMs) : message;
    } catch (error) {
      // Not thrown, since the message's span has begun and must end.
      return done(refused(destinationOf(message), asAmqpError(error, 'INVALID_MESSAGE')));
    }
    next(outgoing, done);
  };
}

function delayOf({ kind, options: { delayMs, deliverAt } }: OutgoingMessage): number {
  if (kind !== 'send') throw invalidMessage(`a ${kind} can't be delayed`);
  if (delayMs !== undefined && deliverAt !== undefined) throw invalidMessage('give delayMs or deliverAt, not both');
  return Math.ceil(delayMs ?? Number(deliverAt) - Date.now());
}
