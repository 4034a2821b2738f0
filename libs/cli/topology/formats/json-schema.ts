import type { StandardSchema } from '../../../core/standard-schema.js';

/** The Standard JSON Schema interface, which a Standard Schema may also implement. */
interface StandardJsonSchema {
  readonly jsonSchema?: { input(options: { target: string }): object };
}

/** The values of these keywords are data, so a `$ref` inside them is an ordinary key, not a reference. */
const DATA_KEYWORDS = new Set(['const', 'default', 'enum', 'examples']);
/** The values of these keywords map names to schemas. */
const SCHEMA_MAP_KEYWORDS = new Set(['properties', 'patternProperties', 'definitions', '$defs', 'dependencies']);

/**
 * The JSON Schema of the message as it is sent (the schema's input), for embedding at `pointer` in a larger document.
 * Throws if the schema can't provide one.
 */
export function jsonSchemaAt(pointer: string, schema: StandardSchema): object {
  const { jsonSchema } = schema['~standard'] as StandardJsonSchema;
  if (jsonSchema === undefined) throw new Error('it offers no Standard JSON Schema');
  const { $schema: _dialect, $id: _id, ...root } = jsonSchema.input({ target: 'draft-07' }) as Record<string, unknown>;
  return rebaseRefs(root, pointer) as object;
}

/** A schema's internal `$ref`s start at its root. This rewrites them to start at `pointer`, where the root now is. */
function rebaseRefs(node: unknown, pointer: string, isSchemaMap = false): unknown {
  if (Array.isArray(node)) return node.map((entry) => rebaseRefs(entry, pointer));
  if (typeof node !== 'object' || node === null) return node;
  return Object.fromEntries(
    Object.entries(node).map(([key, value]: [string, unknown]) => {
      if (isSchemaMap) return [key, rebaseRefs(value, pointer)];
      if (key === '$ref' && typeof value === 'string') return [key, value.replace(/^#(?=\/|$)/, pointer)];
      return [key, DATA_KEYWORDS.has(key) ? value : rebaseRefs(value, pointer, SCHEMA_MAP_KEYWORDS.has(key))];
    }),
  );
}
