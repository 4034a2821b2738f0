import fc from 'fast-check';
import type { Domains, MethodName } from '../../libs/amqp091/codec/method-table.js';
import { METHODS } from '../../libs/amqp091/codec/method-table.js';
import { type FieldTable, type FieldValue, typed } from '../../libs/core/field-value.js';
import type { MessageProperties } from '../../libs/core/message.js';

/** `FUZZ_SEED` and `FUZZ_RUNS` widen the search. */
export function seeded(numRuns = 300): { seed: number; numRuns: number } {
  return { seed: Number(process.env.FUZZ_SEED ?? 5672), numRuns: Number(process.env.FUZZ_RUNS ?? numRuns) };
}

export const bytes = (maxLength = 40) => fc.uint8Array({ maxLength }).map((array) => Buffer.from(array));
export const shortText = fc.oneof(
  fc.string({ maxLength: 255, size: 'max' }),
  fc.string({ unit: 'binary', maxLength: 20 }),
);
export const deliveryTag = fc.oneof(fc.nat(), fc.maxSafeNat());

const name = fc.oneof(fc.string({ unit: 'binary', maxLength: 8 }), fc.constantFrom('__proto__', 'constructor', '7'));
const date = fc.integer({ min: 0, max: 8.64e12 }).map((seconds) => new Date(seconds * 1000));
const finite = { noNaN: true, noDefaultInfinity: true };
const int64 = fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n });

/** Values that are read back as they were given. */
const plainLeaf: fc.Arbitrary<FieldValue> = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.boolean(),
  fc.constant(null),
  fc.integer(),
  fc.maxSafeInteger(),
  fc.double(finite).filter((value) => !Number.isInteger(value)),
  int64.filter((value) => !Number.isSafeInteger(Number(value))),
  bytes(),
  date,
  fc.record({ scale: fc.nat(255), value: fc.nat(2 ** 32 - 1) }).map((value) => typed('decimal', { ...value })),
);

const typedLeaf: fc.Arbitrary<FieldValue> = fc.oneof(
  fc.integer({ min: -128, max: 127 }).map((value) => typed('int8', value)),
  fc.nat(255).map((value) => typed('uint8', value)),
  fc.integer({ min: -32768, max: 32767 }).map((value) => typed('int16', value)),
  fc.nat(65535).map((value) => typed('uint16', value)),
  fc.integer().map((value) => typed('int32', value)),
  fc.nat(2 ** 32 - 1).map((value) => typed('uint32', value)),
  fc.oneof(fc.integer(), int64).map((value) => typed('int64', value)),
  fc.float(finite).map((value) => typed('float', value)),
  fc.oneof(fc.integer(), fc.constant(-0), fc.double(finite)).map((value) => typed('double', value)),
  fc.bigInt({ min: 0n, max: 2n ** 64n - 1n }).map((value) => typed('timestamp', value)),
  bytes().map((value) => typed('string', value)),
);

function tableOf(leaf: fc.Arbitrary<FieldValue>): fc.Arbitrary<FieldTable> {
  return fc.letrec<{ value: FieldValue; table: FieldTable }>((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      { arbitrary: leaf, weight: 4 },
      fc.array(tie('value'), { maxLength: 3 }),
      tie('table'),
    ),
    table: fc.array(fc.tuple(name, tie('value')), { maxLength: 5 }).map((entries) => Object.fromEntries(entries)),
  })).table;
}

export const plainTable = tableOf(plainLeaf);
export const anyTable = tableOf(fc.oneof(plainLeaf, typedLeaf));

const TEXTS = 'contentType contentEncoding correlationId replyTo expiration messageId type userId appId clusterId';

export function propertiesOf(
  text: fc.Arbitrary<unknown>,
  headers: fc.Arbitrary<unknown>,
  timestamp: fc.Arbitrary<unknown>,
) {
  const texts = Object.fromEntries(TEXTS.split(' ').map((key) => [key, text]));
  const model = { ...texts, headers, timestamp, deliveryMode: fc.nat(255), priority: fc.nat(255) };
  return fc.record(model, { requiredKeys: [], noNullPrototype: true }) as fc.Arbitrary<MessageProperties>;
}

export const plainProperties = propertiesOf(shortText, plainTable, date);

const DOMAINS: Record<keyof Domains, fc.Arbitrary<unknown>> = {
  bit: fc.boolean(),
  octet: fc.nat(255),
  short: fc.nat(65535),
  long: fc.nat(2 ** 32 - 1),
  longlong: deliveryTag,
  shortstr: shortText,
  longstr: bytes(),
  table: plainTable,
};

export function argsOf(method: MethodName): fc.Arbitrary<any> {
  const fields = Object.entries<keyof Domains>(METHODS[method][2]);
  return fc.record(Object.fromEntries(fields.map(([field, domain]) => [field, DOMAINS[domain]])));
}

/** A few bytes overwritten, put in or taken out. */
export function mutationsOf(original: Buffer): fc.Arbitrary<Buffer> {
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 1, 0x7f, 0xce, 0xff));
  const edit = fc.tuple(
    fc.nat(original.length - 1),
    fc.constantFrom(1, 1, 1, 0, 2),
    fc.array(byte, { minLength: 1, maxLength: 1 }),
  );
  return fc.array(edit, { minLength: 1, maxLength: 4 }).map((edits) => {
    const result = [...original];
    for (const [at, removed, inserted] of edits) result.splice(at, removed, ...inserted);
    return Buffer.from(result);
  });
}
