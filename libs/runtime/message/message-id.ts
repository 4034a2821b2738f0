import { createHash, randomUUID } from 'node:crypto';
import type { InboundMessage } from '../../core/message.js';

const SUFFIXES = Array.from({ length: 256 }, (_, count) => count.toString(16).padStart(2, '0'));

let prefix = '';
let used = SUFFIXES.length;

/**
 * A version 4 UUID whose last byte is a counter. Node builds each UUID out of twenty strings;
 * 114 random bits for each 256 ids are unique enough.
 */
export function newMessageId(): string {
  if (used === SUFFIXES.length) {
    prefix = randomUUID().slice(0, -2);
    used = 0;
  }
  return prefix + SUFFIXES[used++];
}

/** Recognizes a message that comes again. Some clients give their messages no id. */
export function identityOf({ properties, body }: Pick<InboundMessage, 'properties' | 'body'>): string {
  return properties.messageId ?? createHash('sha256').update(body).digest('base64');
}
