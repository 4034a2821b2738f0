import type { FieldTable } from '../../core/field-value.js';

/** A header value's bytes, near enough for a bound. What lies deeper than `depth` counts for little. */
export function roughSizeOf(value: FieldTable[string], depth: number): number {
  if (typeof value === 'string') return value.length;
  if (typeof value !== 'object' || value === null || depth === 0) return 8;
  if (ArrayBuffer.isView(value)) return value.byteLength;
  const table = value as FieldTable;
  let size = 0;
  for (const name in table) size += name.length + roughSizeOf(table[name], depth - 1);
  return size;
}
