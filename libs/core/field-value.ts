/** A decimal as AMQP 0-9-1 carries it: `value / 10 ** scale`. */
export interface Decimal {
  /** The number of decimal places. */
  readonly scale: number;
  /** The digits, as a whole number: 12.34 is 1234 with a scale of 2. */
  readonly value: number;
}

/** The wire types that a header value can be forced to, and what each one holds. */
export interface TypedValues {
  int8: number;
  uint8: number;
  int16: number;
  uint16: number;
  int32: number;
  uint32: number;
  int64: number | bigint;
  float: number;
  double: number;
  decimal: Decimal;
  /** Seconds since 1970, also beyond the range of a `Date`. */
  timestamp: number | bigint;
  /** A string field given as bytes, which need not be UTF-8. */
  string: Uint8Array;
}

export type FieldType = keyof TypedValues;

const TYPED_VALUE = Symbol.for('nestjs-amqp-kit.TypedValue');

/** A header value with a fixed wire type. Make one with `typed`. */
export type TypedValue<T extends FieldType = FieldType> = {
  [K in T]: { readonly [TYPED_VALUE]: true; readonly type: K; readonly value: TypedValues[K] };
}[T];

/**
 * Forces a header value's wire type, for a reader that expects one: `typed('int64', 12)` is a Java `long`.
 * A value that doesn't fit its type fails the publish with `INVALID_MESSAGE`.
 */
export function typed<T extends FieldType>(type: T, value: TypedValues[T]): TypedValue<T> {
  return { [TYPED_VALUE]: true, type, value };
}

export function isTypedValue(value: unknown): value is TypedValue {
  return typeof value === 'object' && value !== null && TYPED_VALUE in value;
}

/**
 * A header or argument value. Whole numbers go out as int32, then int64; other numbers as doubles.
 * 64-bit integers come in as numbers up to 2^53 and as `bigint` past it.
 */
export type FieldValue =
  string | number | bigint | boolean | null | Date | Uint8Array | TypedValue | readonly FieldValue[] | FieldTable;

/** Entries whose value is `undefined` are left out on the wire. */
export interface FieldTable {
  [name: string]: FieldValue | undefined;
}
