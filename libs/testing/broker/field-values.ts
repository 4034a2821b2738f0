import { isTypedValue, type FieldValue } from '../../core/field-value.js';

/** Unwraps a typed value. Decimals and timestamps stay wrapped. */
export function withoutWireType(value: FieldValue | undefined): unknown {
  if (!isTypedValue(value) || value.type === 'decimal' || value.type === 'timestamp') return value;
  return value.value;
}

/** The value as a number if it has an integer type of any width, or else `undefined`. */
export function integerOf(value: FieldValue | undefined): number | undefined {
  const isInteger = isTypedValue(value) ? value.type.includes('int') : Number.isInteger(value);
  return isInteger || typeof value === 'bigint' ? Number(withoutWireType(value)) : undefined;
}
