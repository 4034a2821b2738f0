/** Builds what a test publishes, as the publisher would. */
import type { MessageProperties } from '../core/message.js';
import { isRecord, parse } from '../core/schema.js';
import {
  checkOutgoing,
  destinationOf,
  exchangeNameOf,
  newMessageId,
  paramOf,
  routingKeyOf,
  wordsOf,
  type Bodies,
  type Contract,
} from '../runtime/index.js';
import { messagePropertiesSchema, type MessageFilter } from './types.js';

export interface Outgoing {
  readonly exchange: string;
  readonly routingKey: string;
  readonly body: Uint8Array | string;
  readonly properties: MessageProperties;
}

export function byAddress(
  bodies: Bodies,
  exchange: string,
  routingKey: string,
  payload: unknown,
  given: unknown = {},
): Outgoing {
  const hasNoId = isRecord(given) && given.messageId === null;
  const wanted = hasNoId ? { ...given, messageId: undefined } : given;
  const properties = parse(messagePropertiesSchema, wanted, 'Invalid message properties');
  if (!hasNoId) properties.messageId ??= newMessageId();
  return { exchange, routingKey, body: bodies.encode(payload, properties), properties };
}

/** An asynchronous schema isn't waited for, so only the handler sees its verdict. */
export function byContract(bodies: Bodies, contract: Contract, payload: unknown, given: unknown = {}): Outgoing {
  const { params = {}, ...rest } = isRecord(given) ? given : {};
  const routingKey = routingKeyOf(contract, params);
  const message = byAddress(bodies, exchangeNameOf(contract), routingKey, payload, isRecord(given) ? rest : given);
  checkOutgoing(contract, bodies.decode(Buffer.from(message.body), message.properties), destinationOf(message));
  return message;
}

/** Selects a contract's messages, whatever their params. */
export function filterOf(contract: Contract): MessageFilter {
  const words = wordsOf(contract.routingKey).map((word) => (paramOf(word) ? '*' : word));
  return { exchange: exchangeNameOf(contract), routingKey: words.join('.') };
}
