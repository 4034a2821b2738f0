/** Where a stream's reader starts and what it takes, as the filters of its link's source. */
import type { HeaderMatch, PropertyFilter, StreamOptions, TextMatch } from '../../core/stream.js';
import type { Fields } from '../codec/composite-table.js';
import { fromHeaderValue } from '../codec/header-values.js';
import { uuidOf } from '../codec/message-writer.js';
import { described, scalar, type Value } from '../codec/types.js';

const symbol = (name: string) => scalar('symbol', name);

type Properties = Required<NonNullable<PropertyFilter['properties']>>;

/** Each property's field in 1.0, and its value in the type that a message gives it. */
const PROPERTY_FIELDS: { [Name in keyof Properties]: [field: string, valueOf: (match: Properties[Name]) => Value] } = {
  messageId: ['message-id', idMatch],
  correlationId: ['correlation-id', idMatch],
  appId: ['group-id', textMatch],
  subject: ['subject', textMatch],
  userId: ['user-id', (name) => Buffer.from(name)],
  contentType: ['content-type', symbol],
  contentEncoding: ['content-encoding', symbol],
};

export function streamFilters({ from, filter, expression }: StreamOptions): Fields {
  const filters: Fields = {};
  const add = (name: string, value: Value) => (filters[name] = described(symbol(name), value));
  add('rabbitmq:stream-offset-spec', offsetSpec(from));
  if (filter !== undefined) {
    add('rabbitmq:stream-filter', [...filter.values]);
    add('rabbitmq:stream-match-unfiltered', filter.matchUnfiltered);
  }
  if (expression === undefined) return filters;
  // RabbitMQ knows this one by its key, which is not its descriptor.
  if ('sql' in expression) return { ...filters, 'sql-filter': described(symbol('amqp:sql-filter'), expression.sql) };

  const properties = Object.entries(expression.properties ?? {}).map(([name, match]) =>
    propertyEntry(name as keyof Properties, match),
  );
  const headers = Object.entries(expression.headers ?? {}).map(([name, match]) => [name, headerMatch(match)] as const);
  if (properties.length > 0) add('amqp:properties-filter', new Map(properties));
  if (headers.length > 0) add('amqp:application-properties-filter', new Map<Value, Value>(headers));
  return filters;
}

/** Why RabbitMQ may have dropped it. The broker itself tells only its log. */
export function whyDropped(expression: NonNullable<StreamOptions['expression']>): string {
  return 'sql' in expression
    ? `SQL filters need RabbitMQ 4.2; if the broker has that, its log says what is wrong with the SQL`
    : 'Property filters need RabbitMQ 4.1';
}

function offsetSpec(from: StreamOptions['from']): Value {
  if (typeof from === 'string') return from;
  if (typeof from === 'bigint') return scalar('ulong', from);
  return 'age' in from ? from.age : scalar('timestamp', from.getTime());
}

function propertyEntry<Name extends keyof Properties>(name: Name, match: Properties[Name]): [Value, Value] {
  const [field, valueOf] = PROPERTY_FIELDS[name];
  return [symbol(field), valueOf(match)];
}

/** AMQP Filter Expressions, section 4.1.1: a leading `&` starts a modifier, unless it is doubled. */
function textMatch(match: TextMatch): string {
  if (typeof match === 'string') return match.startsWith('&') ? `&${match}` : match;
  return 'startsWith' in match ? `&p:${match.startsWith}` : `&s:${match.endsWith}`;
}

function idMatch(match: TextMatch): Value {
  return uuidOf(match) ?? textMatch(match);
}

function headerMatch(match: HeaderMatch): Value {
  return typeof match === 'string' || typeof match === 'object' ? textMatch(match) : fromHeaderValue(match, 0);
}
