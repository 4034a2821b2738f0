/** The type system, part 1 of the specification. */

/** Format codes, section 1.6. The upper four bits give a value's width. */
export const Code = {
  described: 0x00,
  null: 0x40,
  true: 0x41,
  false: 0x42,
  uint0: 0x43,
  ulong0: 0x44,
  list0: 0x45,
  ubyte: 0x50,
  byte: 0x51,
  smallUint: 0x52,
  smallUlong: 0x53,
  smallInt: 0x54,
  smallLong: 0x55,
  boolean: 0x56,
  ushort: 0x60,
  short: 0x61,
  uint: 0x70,
  int: 0x71,
  float: 0x72,
  char: 0x73,
  decimal32: 0x74,
  ulong: 0x80,
  long: 0x81,
  double: 0x82,
  timestamp: 0x83,
  decimal64: 0x84,
  decimal128: 0x94,
  uuid: 0x98,
  binary8: 0xa0,
  string8: 0xa1,
  symbol8: 0xa3,
  binary: 0xb0,
  string: 0xb1,
  symbol: 0xb3,
  list8: 0xc0,
  map8: 0xc1,
  list: 0xd0,
  map: 0xd1,
  array8: 0xe0,
  array: 0xf0,
} as const;

/** Turns the code of a form with a one-byte size into that of the form with four. */
export const WIDE = 0x10;

/** The types that no JavaScript value stands for, and what each holds. 64-bit values are `bigint` only past 2^53. */
export interface Scalars {
  ubyte: number;
  ushort: number;
  uint: number;
  ulong: number | bigint;
  byte: number;
  short: number;
  long: number | bigint;
  float: number;
  double: number;
  decimal32: Uint8Array;
  decimal64: Uint8Array;
  decimal128: Uint8Array;
  /** A code point. */
  char: number;
  /** Milliseconds since 1970. */
  timestamp: number | bigint;
  uuid: Uint8Array;
  symbol: string;
}

export type Scalar<T extends keyof Scalars = keyof Scalars> = {
  [K in T]: { readonly type: K; readonly value: Scalars[K] };
}[T];

export interface Described {
  readonly type: 'described';
  readonly descriptor: Value;
  readonly value: Value;
}

export type TypeName = keyof Scalars | 'null' | 'boolean' | 'int' | 'string' | 'binary' | 'list' | 'map' | 'array';

/** Values of one type, which share a constructor and with it any descriptors, outermost first. */
export interface Uniform {
  readonly type: 'array';
  readonly of: TypeName;
  readonly descriptors: readonly Value[];
  readonly value: readonly Value[];
}

/** Any value, with its exact type. A bare number is an `int`, and a JavaScript array a `list`. */
export type Value =
  null | boolean | number | string | Uint8Array | Value[] | Map<Value, Value> | Scalar | Described | Uniform;

export function scalar<T extends keyof Scalars>(type: T, value: Scalars[T]): Scalar<T> {
  return { type, value };
}

export function described(descriptor: Value, value: Value): Described {
  return { type: 'described', descriptor, value };
}

export function isTagged(value: Value | undefined): value is Scalar | Described | Uniform {
  return typeof value === 'object' && value !== null && 'type' in value;
}

/** A string's or a symbol's text. */
export function textOf(value: Value | undefined): string | undefined {
  if (typeof value === 'string') return value;
  return isTagged(value) && value.type === 'symbol' ? value.value : undefined;
}
