import type { FieldTable } from '../../core/field-value.js';
import type { MessageProperties } from '../../core/message.js';

/** Converts between payloads and the bodies of one content type. Both directions are synchronous. */
export interface Codec {
  /** A string is sent as UTF-8. Throwing fails the publish with `INVALID_MESSAGE`. */
  encode(payload: unknown, properties: MessageProperties): Uint8Array | string;
  /** Throwing parks the message as `undecodable`. */
  decode(body: Buffer, properties: MessageProperties): unknown;
}

/** The message that a payload belongs to. On the way out, a transformer may change its properties and headers. */
export interface MessageInfo {
  readonly exchange: string;
  readonly routingKey: string;
  readonly properties: MessageProperties;
  readonly headers: FieldTable;
}

/**
 * Changes payloads after decoding and before encoding, synchronously. One with a `queue` or an `exchange` serves that
 * destination and replaces the default one, which has neither.
 */
export interface Transformer {
  /** Serves this queue. */
  queue?: string;
  /** Serves this exchange. */
  exchange?: string;
  /** Returns the payload that the handler gets. */
  inbound?(payload: unknown, message: MessageInfo): unknown;
  /** Returns the payload that is encoded. */
  outbound?(payload: unknown, message: MessageInfo): unknown;
}
