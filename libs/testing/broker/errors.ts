/** RabbitMQ's error replies, as the AMQP 0-9-1 driver reports them. */
import { inspect } from 'node:util';
import { channelError, replyError } from '../../amqp091/protocol/replies.js';
import type { AmqpError } from '../../core/errors.js';

const REPLY_CODES = { ACCESS_REFUSED: 403, NOT_FOUND: 404, RESOURCE_LOCKED: 405, PRECONDITION_FAILED: 406 };

export function brokerError(reply: keyof typeof REPLY_CODES, text: string): AmqpError {
  return channelError({ replyCode: REPLY_CODES[reply], replyText: `${reply} - ${text}` });
}

export function notImplemented(text: string): AmqpError {
  return replyError('UNSUPPORTED', 'The broker refused', { replyCode: 540, replyText: `NOT_IMPLEMENTED - ${text}` });
}

export function labelOf(kind: 'queue' | 'exchange', name: string): string {
  return `${kind} '${name}' in vhost '/'`;
}

export function checkEquivalent(label: string, field: string, received: unknown, current: unknown): void {
  const show = (value: unknown) =>
    value === undefined ? 'none' : `'${typeof value === 'string' ? value : inspect(value)}'`;
  if (typeof received === typeof current && show(received) === show(current)) return;
  const difference = `received ${show(received)} but current is ${show(current)}`;
  throw brokerError('PRECONDITION_FAILED', `inequivalent arg '${field}' for ${label}: ${difference}`);
}
