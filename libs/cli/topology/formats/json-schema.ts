import type { StandardSchema } from '../../../core/standard-schema.js';

/** The Standard JSON Schema interface, which a Standard Schema may offer too. */
interface Convertible {
  readonly jsonSchema?: { input(options: { target: string }): object };
}

/** Under these keywords lies data, where `$ref` is a key like any other. */
const DATA = new Set(['const', 'default', 'enum', 'examples']);
/** Under these, each key is a name and each value a schema. */
const NAMED = new Set(['properties', 'patternProperties', 'definitions', '$defs', 'dependencies']);

/** The JSON Schema of what travels, for a place in a larger document. Throws if there is none. */
export function jsonSchemaAt(pointer: string, schema: StandardSchema): object {
  const { jsonSchema } = schema['~standard'] as Convertible;
  if (jsonSchema === undefined) throw new Error('it offers no Standard JSON Schema');
  const { $schema: _dialect, $id: _id, ...root } = jsonSchema.input({ target: 'draft-07' }) as Record<string, unknown>;
  return rebase(root, pointer) as object;
}

/** A schema refers to its own parts from its root, which has moved. */
function rebase(node: unknown, pointer: string, isNamed = false): unknown {
  if (Array.isArray(node)) return node.map((entry) => rebase(entry, pointer));
  if (typeof node !== 'object' || node === null) return node;
  return Object.fromEntries(
    Object.entries(node).map(([key, value]: [string, unknown]) => {
      if (isNamed) return [key, rebase(value, pointer)];
      if (key === '$ref' && typeof value === 'string') return [key, value.replace(/^#(?=\/|$)/, pointer)];
      return [key, DATA.has(key) ? value : rebase(value, pointer, NAMED.has(key))];
    }),
  );
}
