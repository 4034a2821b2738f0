import { isTypedValue, type FieldValue } from '../../core/field-value.js';

/** The value without its wire type. */
export function plain(value: FieldValue | undefined): unknown {
  if (!isTypedValue(value) || value.type === 'decimal' || value.type === 'timestamp') return value;
  return value.value;
}

/** `undefined` unless it has an integer type, of whatever width. */
export function integerOf(value: FieldValue | undefined): number | undefined {
  const isInteger = isTypedValue(value) ? value.type.includes('int') : Number.isInteger(value);
  return isInteger || typeof value === 'bigint' ? Number(plain(value)) : undefined;
}
