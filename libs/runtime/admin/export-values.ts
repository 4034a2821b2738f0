/**
 * Header values and properties as an export file has them. A string, a boolean, null, a 32-bit integer and an array are
 * plain JSON. Every other value is `{ "type": …, "value": … }`, so that it keeps its wire type.
 */
import { isDate, isUint8Array } from 'node:util/types';
import { isTypedValue, type FieldTable, type FieldValue, type TypedValue } from '../../core/field-value.js';

/** By name, since a quorum queue sorts the headers of a message that it hands out again. */
export function headersToJson(headers: FieldTable): Record<string, unknown> {
  return tableToJson(Object.fromEntries(Object.entries(headers).sort(([one], [other]) => (one < other ? -1 : 1))));
}

function tableToJson(table: FieldTable): Record<string, unknown> {
  const entries = Object.entries(table).flatMap(([name, value]) => (value === undefined ? [] : [{ name, value }]));
  return Object.fromEntries(entries.map(({ name, value }) => [name, valueToJson(value)]));
}

function valueToJson(value: FieldValue): unknown {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return value;
  if (typeof value === 'bigint') return { type: 'int64', value: String(value) };
  if (typeof value === 'number') {
    if (Object.is(value | 0, value)) return value;
    return Number.isSafeInteger(value) && value !== 0 ? valueToJson(BigInt(value)) : floatToJson('double', value);
  }
  if (isDate(value)) return { type: 'timestamp', value: value.toISOString() };
  if (isUint8Array(value)) return { type: 'bytes', value: base64Of(value) };
  if (Array.isArray(value)) return value.map(valueToJson);
  return isTypedValue(value) ? typedToJson(value) : { type: 'table', value: tableToJson(value as FieldTable) };
}

function typedToJson({ type, value }: TypedValue): unknown {
  if (type === 'string') return { type: 'string-bytes', value: base64Of(value) };
  if (type === 'float' || type === 'double') return floatToJson(type, value);
  return { type, value: type === 'int64' || type === 'timestamp' ? String(value) : value };
}

/** JSON has no number for an infinity, NaN or -0. */
function floatToJson(type: string, value: number): unknown {
  if (Object.is(value, -0)) return { type, value: '-0' };
  return { type, value: Number.isFinite(value) ? value : String(value) };
}

export function base64Of(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString('base64');
}
