import { AmqpError } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import type { InboundMessage } from '../../core/message.js';

/** What RPC adds to plain AMQP (`reply-to`, `correlation-id`, a bare body). Part of the stored format, version 1. */
export const RPC_HEADER = {
  /** On a failed reply: the error in one line. The body holds its content as JSON. */
  error: 'amqp-kit-rpc-error',
  /** On a request: true if its caller wants every value of the result. On each such value: its place, from 0. */
  stream: 'amqp-kit-rpc-stream',
  /** On the empty message that ends a stream: how many replies came before it. */
  end: 'amqp-kit-rpc-end',
  /** On a request: true if it has no payload. Without this, an empty body is zero bytes, as in Protocol Buffers. */
  noPayload: 'amqp-kit-rpc-no-payload',
} as const;

/** Whether it is a request that was made without a payload. */
export function hasNoPayload({ body, properties }: Pick<InboundMessage, 'body' | 'properties'>): boolean {
  return (
    body.length === 0 && properties.contentType === undefined && properties.headers?.[RPC_HEADER.noPayload] === true
  );
}

/** An error if a reply isn't the next of its stream. That also catches a redelivered request, whose stream starts again from 0. */
export function gapBefore(headers: FieldTable | undefined, expected: number, source: string): AmqpError | undefined {
  const place = headers?.[RPC_HEADER.end] ?? headers?.[RPC_HEADER.stream];
  if (typeof place !== 'number' || place === expected) return undefined;
  return new AmqpError(
    'CONNECTION_LOST',
    `The replies from ${source} broke off after ${expected}: its server lost the request or a reply`,
  );
}
