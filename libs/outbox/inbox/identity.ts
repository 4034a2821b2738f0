import { createHash } from 'node:crypto';
import { messageOf } from '../../core/errors.js';
import {
  synchronous,
  Unprocessable,
  type AmqpContext,
  type HandlerPlan,
  type IncomingMessage,
} from '../../runtime/index.js';
import { isStorable } from '../tables/tables.js';

/** Whose ids these are: the queue's, but on a stream each reader's, since all of them get every message. */
export function consumerOf({ name, options }: HandlerPlan, { queue, offset }: AmqpContext): string {
  return storable(offset === undefined ? queue : `${queue}\n${options.stream?.consumer ?? name}`);
}

/** Throws `Unprocessable`, which parks the message. */
export function idOf({ options: { inbox } }: HandlerPlan, { context, delivery }: IncomingMessage): string {
  const key = typeof inbox === 'object' ? inbox.key : undefined;
  if (key === undefined) {
    const { properties, offset } = context;
    if (properties.messageId) return storable(properties.messageId);
    if (offset !== undefined) return storable(`offset\n${delivery.partition ?? context.queue}\n${offset}`);
    throw invalid('The message has no messageId, which the inbox needs. Have its sender set one, or give inbox a key');
  }
  let id: unknown;
  try {
    id = synchronous(key(context), 'it');
  } catch (cause) {
    throw invalid(`The inbox's key failed: ${messageOf(cause)}`, cause);
  }
  if (typeof id === 'string' && id !== '') return storable(id);
  throw invalid(`The inbox's key must give a string that isn't empty`);
}

function invalid(problem: string, cause?: unknown): Unprocessable {
  return new Unprocessable('invalid', new Error(problem, { cause }));
}

function storable(text: string): string {
  return isStorable(text) ? text : `sha256\n${createHash('sha256').update(text, 'utf16le').digest('hex')}`;
}
