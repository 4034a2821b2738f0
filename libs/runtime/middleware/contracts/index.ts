import { constants } from 'node:buffer';
import type { MessageProperties } from '../../../core/message.js';
import { Bodies } from '../../message/bodies.js';
import { readPayloads, type Invoke } from '../../message/handler-call.js';
import { DEFAULT_TIMEOUT_MS } from '../../message/message-factory.js';
import { destinationOf, type OutgoingMessage } from '../../message/outgoing-message.js';
import type { AmqpContext } from '../../options/context.js';
import type { Environment } from '../../pipeline/environment.js';
import type { Extension } from '../../pipeline/extension.js';
import { inThisContext } from '../../support/async-context.js';
import { andThen } from '../../support/promises.js';
import { checkInTime } from './check.js';
import { checkOutgoing, parsePayload } from './payloads.js';
import { checkReceivedReplies, checkSentReplies, InvalidReply } from './replies.js';

/**
 * Checks payloads and replies against their contract, at both ends. The sender's schema sees the payload as the receiver
 * will, encoded and decoded again, so that what JSON changes, such as a `Date`, fails here instead of being parked there.
 */
export function contracts(env: Environment): Extension {
  /** Without `limits.maxInboundBodyBytes`, which is not about what this process sends. */
  const bodies = new Bodies(env.options.codecs, constants.MAX_LENGTH);
  const decode = (body: Uint8Array | string, properties: MessageProperties) =>
    bodies.decode(Buffer.isBuffer(body) ? body : Buffer.from(body), properties);
  let closed: AbortSignal | undefined;

  function asReceived(message: OutgoingMessage): unknown {
    if (message.kind === 'request' && message.payload === undefined) return undefined;
    // Only the receiver's own transformer knows how to undo this one.
    return message.transformer?.outbound ? message.payload : decode(env.messages.encode(message), message.properties);
  }

  function replyAsReceived(reply: unknown, { queue, exchange }: AmqpContext): unknown {
    if (reply === undefined || env.transformers.forDelivery(queue, exchange)?.outbound) return reply;
    const properties: MessageProperties = {};
    return decode(bodies.encode(reply, properties), properties);
  }

  return {
    start: (signal) => void (closed = signal),

    publish: (next) => (message, done) => {
      const { contract, replies } = message;
      if (contract === undefined) return next(message, done);
      if (replies) message.replies = inThisContext(checkReceivedReplies(message, contract, replies, closed));
      message.hold = checkOutgoing(contract, asReceived(message), destinationOf(message));
      next(message, done);
    },

    consume({ name, contract, parsesPayload, batch, openReply }, next) {
      if (contract === undefined) return next;
      const parse = (payload: unknown) => parsePayload(contract, payload);
      const invoke: Invoke = parsesPayload && !batch ? next : (call) => readPayloads(call, parse, next);
      const { reply: schema } = contract;
      if (schema === undefined || openReply === undefined) return invoke;
      return checkSentReplies(invoke, (reply, request) =>
        andThen(checkInTime(schema, replyAsReceived(reply, request), DEFAULT_TIMEOUT_MS), ({ problems }) => {
          if (!problems) return reply;
          // The problems may quote the reply, so they are logged and not sent.
          const error = new InvalidReply(`The reply of ${name} breaks its contract`);
          env.log.error(`${name}'s replies`, `${error.message}: ${problems.join('; ')}`);
          throw error;
        }),
      );
    },
  };
}
