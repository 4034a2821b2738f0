import type { FieldTable } from '../../core/field-value.js';
import { startOfAge, type StreamOptions } from '../../core/stream.js';

/**
 * The consumer's arguments for reading a stream on the broker that calls itself `product`. An offset is always sent,
 * since brokers differ in their default. A time is whole seconds here, rounded down.
 */
export function streamArguments(options: StreamOptions, product: unknown): FieldTable {
  return product === 'LavinMQ' ? forLavinMq(options) : forRabbitMq(options);
}

function forRabbitMq({ from, filter }: StreamOptions): FieldTable {
  return {
    'x-stream-offset': typeof from === 'object' && 'age' in from ? from.age : from,
    'x-stream-filter': filter?.values,
    'x-stream-match-unfiltered': filter?.matchUnfiltered,
  };
}

/**
 * It knows no ages, and wants a message to match every filter value unless told otherwise. It splits a value at commas
 * and trims it, so such a filter is left to the reader, which filters again anyway.
 */
function forLavinMq({ from, filter: wanted }: StreamOptions): FieldTable {
  const filter = wanted?.values.every((value) => /^[^,\s]+$/.test(value)) ? wanted : undefined;
  return {
    ...forRabbitMq({ from: typeof from === 'object' && 'age' in from ? startOfAge(from.age) : from, filter }),
    'x-filter-match-type': filter && 'any',
  };
}
