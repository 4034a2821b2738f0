/** A return carries no sequence number. It is told by its content, so that publishes need no header of ours. */
import type { FieldTable } from '../../core/field-value.js';
import type { InboundMessage, OutboundProperties } from '../../core/message.js';
import { ByteWriter } from '../../wire/byte-writer.js';
import { writeTable } from '../codec/field-writer.js';

type Text = string | Uint8Array;

/** What is kept of a mandatory publish. */
export interface Sent {
  readonly exchange: string;
  readonly routingKey: string;
  readonly messageId: Text | undefined;
  readonly correlationId: Text | undefined;
  /** The caller's own, like the headers: it may have changed them since. */
  readonly body: Text;
  readonly headers: FieldTable | undefined;
}

export const CERTAIN = 4;

/** RabbitMQ removes the first from a return, and its interceptors add the others. */
const BROKER_HEADERS = new Set(['BCC', 'timestamp_in_ms', 'x-routed-by']);

/** Rates publishes against one return: 0 for one that it can't be, up to `CERTAIN`. */
export function rateAgainst(returned: InboundMessage, nesting: number): (sent: Sent) => number {
  const properties: OutboundProperties = returned.exactProperties();
  const headers = fingerprint(properties.headers, nesting);
  // Properties that could not be read rule nothing out.
  const idsKnown = returned.defect === undefined || properties.messageId !== undefined;
  return (sent) => {
    if (!same(sent.routingKey, returned.routingKey) || !same(sent.exchange, returned.exchange)) return 0;
    if (
      idsKnown &&
      !(same(sent.messageId, properties.messageId) && same(sent.correlationId, properties.correlationId))
    ) {
      return 0;
    }
    return 1 + (same(sent.body, returned.body) ? 2 : 0) + (fingerprint(sent.headers, nesting) === headers ? 1 : 0);
  };
}

/** Compares as the wire would carry them. */
function same(sent: Text | undefined | null, received: Text | undefined): boolean {
  if (sent === undefined || sent === null || received === undefined) return (sent ?? undefined) === received;
  if (typeof sent === 'string' && typeof received === 'string' && !received.includes('\ufffd'))
    return sent === received;
  return Buffer.compare(bytesOf(sent), bytesOf(received)) === 0;
}

function bytesOf(text: Text): Uint8Array {
  return typeof text === 'string' ? Buffer.from(text) : text;
}

/** A headers exchange routes by these alone. The broker may sort them. */
function fingerprint(headers: FieldTable | undefined, nesting: number): string | undefined {
  const entries = Object.entries(headers ?? {}).filter(([name]) => !BROKER_HEADERS.has(name));
  if (entries.length === 0) return '';
  const writer = new ByteWriter();
  try {
    writeTable(writer, Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1))), nesting);
    return writer.written().toString('latin1', 4);
  } catch {
    return undefined;
  }
}
