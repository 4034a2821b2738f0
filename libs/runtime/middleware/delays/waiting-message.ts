/** A message's properties while it waits, and as it arrives. Part of the stored format. */
import { isUint8Array } from 'node:util/types';
import type { FieldTable } from '../../../core/field-value.js';
import type { InboundMessage, OutboundProperties } from '../../../core/message.js';
import { array, boolean, convert, integer, object, optional, record, text } from '../../../core/schema.js';
import { isBookkeeping } from '../../message/bookkeeping.js';
import { invalidMessage } from '../../message/errors.js';
import type { Address } from '../../message/outgoing-message.js';
import { HEADER, storedOrigin } from '../../message/stored-format.js';
import { Unprocessable } from '../../message/unprocessable.js';
import { MAX_TTL_MS } from '../../options/topology-options.js';

/** What must take effect at the destination, and not on the way there. */
interface Deferred {
  /** It would cut the wait short. */
  expiration?: string;
  /** A level lets only its first message expire, so none may overtake another. */
  priority?: number;
  /** Every message waits as a persistent one. */
  transient?: boolean;
  mandatory?: boolean;
  /** `CC` and `BCC`. They would send it to other queues at once. */
  routes?: Record<string, string[]>;
  /** On LavinMQ these headers override the level's own dead-letter arguments. */
  diverting?: Record<string, string>;
}

const ROUTES = ['CC', 'BCC'];
const DIVERTING = ['x-dead-letter-exchange', 'x-dead-letter-routing-key'];
const DELAY_HEADERS: readonly string[] = [HEADER.dueAt, HEADER.dueQueue, HEADER.deferred];
const ORIGIN_HEADERS: readonly string[] = [HEADER.exchange, HEADER.routingKey, HEADER.attempt];

const deferredSchema = object<Deferred>({
  expiration: optional(
    convert(`from 0 to ${MAX_TTL_MS} milliseconds`, (value) =>
      typeof value === 'string' && /^\d+$/.test(value) && Number(value) <= MAX_TTL_MS ? value : undefined,
    ),
  ),
  priority: optional(integer(0, 255)),
  transient: optional(boolean),
  mandatory: optional(boolean),
  routes: optional(record(array(text))),
  diverting: optional(record(text)),
});

/** When a message is due, and how it is sent then. */
export interface Schedule {
  /** In milliseconds since 1970. */
  readonly dueAt: number;
  readonly mandatory: boolean;
  /** Set for a retry: the work queue that it goes back to. */
  readonly queue?: string;
}

/** `properties` name the destination already, as a retry copy's do. Throws `INVALID_MESSAGE`. */
export function waitingProperties(properties: OutboundProperties, schedule: Schedule): OutboundProperties {
  const { expiration, priority, headers, ...kept } = properties;
  const deferred = checked({
    expiration,
    priority,
    transient: properties.deliveryMode !== 2 || undefined,
    mandatory: schedule.mandatory ? undefined : false,
    routes: headersWhere(headers, (name) => ROUTES.includes(name)),
    diverting: headersWhere(headers, (name) => DIVERTING.includes(name)),
  });
  return {
    ...kept,
    deliveryMode: 2,
    headers: {
      ...headersWhere(headers, (name) => !ROUTES.includes(name) && !DIVERTING.includes(name)),
      [HEADER.dueAt]: schedule.dueAt,
      [HEADER.dueQueue]: schedule.queue,
      [HEADER.deferred]: Object.keys(deferred).length > 0 ? JSON.stringify(deferred) : undefined,
    },
  };
}

/** A message out of the due queue. */
export class WaitingMessage implements Schedule {
  readonly dueAt: number;
  readonly mandatory: boolean;
  readonly queue: string | undefined;
  readonly destination: Address;
  readonly #deferred: Deferred;

  /** Throws `Unprocessable` for a message that something else has put there. */
  constructor(private readonly message: InboundMessage) {
    if (message.defect) throw new Unprocessable('undecodable', message.defect);
    const headers = message.properties.headers ?? {};
    const { [HEADER.dueAt]: dueAt, [HEADER.exchange]: exchange } = headers;
    const origin = storedOrigin(message);
    if (origin === undefined || exchange === undefined || typeof dueAt !== 'number' || !Number.isFinite(dueAt))
      throw new Unprocessable('invalid', 'It is no delayed message: it has no due time, or no destination');
    try {
      this.#deferred = checked(JSON.parse(textOf(headers[HEADER.deferred]) ?? '{}'));
    } catch (cause) {
      throw new Unprocessable('invalid', new Error(`Its ${HEADER.deferred} header is unreadable`, { cause }));
    }
    this.dueAt = dueAt;
    this.mandatory = this.#deferred.mandatory ?? true;
    this.queue = textOf(headers[HEADER.dueQueue]);
    this.destination = this.queue === undefined ? origin : { exchange: '', routingKey: this.queue };
  }

  /** For its next level. */
  stillWaiting(): Iterable<OutboundProperties> {
    return withUser(this.#keeping([...ORIGIN_HEADERS, ...DELAY_HEADERS]));
  }

  /** For its destination: as it was published or, for a retry, as a retry queue would have returned it. */
  arriving(): Iterable<OutboundProperties> {
    const { expiration, priority, transient, routes, diverting } = this.#deferred;
    const properties = this.#keeping(this.queue === undefined ? [] : ORIGIN_HEADERS);
    const headers = headersWhere({ ...properties.headers, ...routes, ...diverting }, () => true);
    return withUser({ ...properties, expiration, priority, deliveryMode: transient ? 1 : 2, headers });
  }

  /** Its properties, with none of our headers or the broker's but `names`. */
  #keeping(names: readonly string[]): OutboundProperties {
    const { headers, ...properties } = this.message.exactProperties();
    const stays = (name: string) => !isBookkeeping(name) || name === HEADER.userId || names.includes(name);
    return { ...properties, headers: headersWhere(headers, stays) };
  }
}

/**
 * The user id stays a property, so that the broker verifies it at every step and no header can forge it. If the broker
 * refuses it, since this replica has another user, it moves to a header as on any copy.
 */
function* withUser(properties: OutboundProperties): Iterable<OutboundProperties> {
  yield properties;
  const { userId, headers, ...rest } = properties;
  if (userId !== undefined) yield { ...rest, headers: { ...headers, [HEADER.userId]: textOf(userId) } };
}

function checked(value: unknown): Deferred {
  const problems: string[] = [];
  const deferred = deferredSchema(value, '', problems);
  if (problems.length > 0) throw invalidMessage(problems.join('; ').replace(/\b(routes|diverting)\./g, 'headers.'));
  return deferred;
}

/** `undefined` if there are none. */
function headersWhere(headers: FieldTable | undefined, test: (name: string) => boolean): FieldTable | undefined {
  const entries = Object.entries(headers ?? {}).filter(([name, value]) => value !== undefined && test(name));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** RabbitMQ gives a long text that was sent over AMQP 0-9-1 to a 1.0 reader as bytes. */
function textOf(value: unknown): string | undefined {
  return isUint8Array(value) ? Buffer.from(value).toString() : typeof value === 'string' ? value : undefined;
}
