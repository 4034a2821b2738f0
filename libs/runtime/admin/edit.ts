/** Changes a parked message on its way back. */
import { messageOf } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import type { InboundMessage, MessageProperties, OutboundProperties } from '../../core/message.js';
import { object, optional, parse, table } from '../../core/schema.js';
import type { Bodies } from '../message/bodies.js';
import { readBodyFormat } from '../message/body-format.js';
import { withoutBookkeeping } from '../message/bookkeeping.js';
import { compressionInHeaders } from '../message/compression.js';
import { invalidMessage } from '../message/errors.js';

/** What to change in a replayed message. What is left out stays as it is, byte for byte. */
export interface DeadLetterEdit {
  /** Encoded by the message's content type, uncompressed, and without a transformer. Bytes are the new body. */
  payload?: unknown;
  /** Laid over the message's own. `undefined` removes one. */
  headers?: FieldTable;
}

const edit = optional(object<DeadLetterEdit>({ payload: (value) => value, headers: optional(table) }));

/** Throws `CONFIG_INVALID` if `changes` is no `DeadLetterEdit`, and `INVALID_MESSAGE` if its payload can't be encoded. */
export function edited(message: InboundMessage, changes: unknown, bodies: Bodies): InboundMessage {
  const { payload, headers } = parse(edit, changes, 'edit must return { payload?, headers? } or nothing') ?? {};
  if (payload === undefined && headers === undefined) return message;
  const exact = message.exactProperties();
  const relabelled = payload === undefined ? undefined : encoded(payload, message, bodies);
  // An edit often spreads the letter's headers, and those that it leaves alone must keep their wire types.
  const changed = Object.entries(withoutBookkeeping(headers ?? {})).filter(
    ([name, value]) => value === undefined || value !== message.properties.headers?.[name],
  );
  const properties: OutboundProperties = {
    ...exact,
    ...relabelled?.labels,
    headers: { ...exact.headers, ...Object.fromEntries(changed), ...relabelled?.headers },
  };
  const { exchange, routingKey, redelivered, defect } = message;
  const body = relabelled?.body ?? message.body;
  return {
    body,
    properties: message.properties,
    exchange,
    routingKey,
    redelivered,
    defect,
    exactProperties: () => properties,
  };
}

/** The new body is plain UTF-8 or bytes, so the labels of the old one's compression and charset go. */
function encoded(payload: unknown, { body, properties }: InboundMessage, bodies: Bodies) {
  const { type, charset, compression } = readBodyFormat(properties.contentType, properties.contentEncoding);
  const labels: MessageProperties = {
    contentType: charset ? type || undefined : properties.contentType,
    contentEncoding: (charset ?? compression) ? undefined : properties.contentEncoding,
  };
  const headers = compressionInHeaders(body, properties.headers) && { compression: undefined };
  const forCodec = { ...properties, ...labels, headers: { ...properties.headers, ...headers } };
  try {
    const newBody = Buffer.from(bodies.encode(payload, forCodec));
    // Bytes for a message with no content type are read as the old ones were.
    if (!ArrayBuffer.isView(payload)) labels.contentType = forCodec.contentType;
    return { body: newBody, labels, headers };
  } catch (error) {
    throw invalidMessage(`an edit failed. ${messageOf(error)}`);
  }
}
