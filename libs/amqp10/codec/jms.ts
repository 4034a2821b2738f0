/** Where the mapping of JMS to AMQP 1.0 differs from a plain message. */
import { isMap, isUint8Array } from 'node:util/types';
import { orElse } from '../../core/errors.js';
import type { OutboundProperties } from '../../core/message.js';
import { isRecord } from '../../core/schema.js';
import { Unencodable, within } from '../../wire/unencodable.js';
import { fromHeaderValue } from './header-values.js';
import { isTagged, scalar, type Value } from './types.js';

/**
 * The `contentType` that makes `amqp10()` send a flat object as a JMS `MapMessage`, on Artemis and ActiveMQ Classic.
 * Anywhere else the object goes as JSON.
 */
export const JMS_MAP_MESSAGE = 'application/x-jms-map+json';

/** The header that is a message's `group-id`, by its name in JMS. */
export const GROUP_HEADER = 'JMSXGroupID';
/** Names the app that sent a message, for a broker that can't tell by itself. A selector allows no hyphens. */
export const ORIGIN_HEADER = 'amqp_kit_origin';
/** Set by ActiveMQ Classic's scheduler, which passes a message that has it straight through. */
const JOB_HEADER = 'scheduledJobId';

const MESSAGE_TYPE = 'x-opt-jms-msg-type';
const REPLY_TO_TYPE = 'x-opt-jms-reply-to';
const MAP_MESSAGE = 2;
/** In the order of their codes. */
const DESTINATION_TYPES = ['queue://', 'topic://', 'temp-queue://', 'temp-topic://'];
/** ActiveMQ Classic takes these for fields of the message, and gives up on a value of another type. */
const RESERVED = /^(JMS(Priority|Expiration|Timestamp|DeliveryMode|ReplyTo|Redelivered|XDeliveryCount|XGroupSeq))?$/;

/** These describe one message's journey. A handler that passed them on would delay, hide or mislabel the next. */
export const JMS_BOOKKEEPING: ReadonlySet<string> = new Set([
  MESSAGE_TYPE,
  'x-opt-jms-dest',
  REPLY_TO_TYPE,
  'x-opt-delivery-time',
  'x-opt-delivery-delay',
  ORIGIN_HEADER,
  JOB_HEADER,
]);

/** A `TextMessage` has no content type, and holds JSON as often as not. */
export function isJson(text: string): boolean {
  return orElse(() => JSON.parse(text) !== undefined, false);
}

/** Without them, a JMS client would read a map as an `ObjectMessage`, and guess what kind of address it must reply to. */
export function needsAnnotations({ contentType, replyTo }: OutboundProperties): boolean {
  return contentType === JMS_MAP_MESSAGE || typeof replyTo === 'string';
}

export function jmsAnnotations({ contentType, replyTo, headers }: OutboundProperties): [name: string, value: Value][] {
  const annotations: [string, Value][] = [];
  if (contentType === JMS_MAP_MESSAGE) annotations.push([MESSAGE_TYPE, scalar('byte', MAP_MESSAGE)]);
  if (typeof replyTo === 'string') {
    const type = DESTINATION_TYPES.findIndex((prefix) => replyTo.startsWith(prefix));
    annotations.push([REPLY_TO_TYPE, scalar('byte', Math.max(0, type))]);
  }
  return annotations.filter(([name]) => headers?.[name] === undefined);
}

/**
 * ActiveMQ Classic takes a message with any other header as opaque bytes, which it neither delays nor lets a selector
 * match. For some within a table or an array it closes the connection. Throws `Unencodable`.
 */
export function checkJmsHeader(name: string, value: Value): void {
  if (RESERVED.test(name)) throw new Unencodable('is a name that this broker keeps for itself');
  if (isTagged(value) && value.type === 'timestamp')
    throw new Unencodable(`is a date, which this broker can't read; send a number or a string`);
  if ((Array.isArray(value) || isMap(value)) && !isPlain(value))
    throw new Unencodable('may hold only texts, signed numbers and booleans on this broker');
}

function isPlain(value: Value): boolean {
  if (Array.isArray(value) || isMap(value)) return [...value.values()].every(isPlain);
  return isTagged(value) ? ['byte', 'short', 'long', 'float', 'double'].includes(value.type) : !isUint8Array(value);
}

/** The amqp-value of a `MapMessage`, from JSON. Throws `Unencodable`. */
export function toJmsMap(body: string | Uint8Array): Value {
  const object = orElse<unknown>(() => JSON.parse(isUint8Array(body) ? Buffer.from(body).toString() : body), undefined);
  if (!isRecord(object)) throw new Unencodable('must be an uncompressed JSON object to be a JMS MapMessage', 'body');
  const entries = Object.entries(object).map(([name, value]) => {
    if (typeof value !== 'object' || value === null) return [name, fromHeaderValue(value, 0)] as const;
    throw within('body', new Unencodable(`is an object or an array, which a JMS MapMessage can't hold`, name));
  });
  return new Map(entries);
}
