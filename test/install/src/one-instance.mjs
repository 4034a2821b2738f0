/** Each entry point that is named must export the very same things to `require` and to `import`. */
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

for (const specifier of process.argv.slice(2)) {
  const required = require(specifier);
  const imported = await import(specifier);
  assert.notDeepEqual(Object.keys(imported), [], `${specifier} exports nothing`);
  for (const [name, value] of Object.entries(imported)) {
    assert.equal(required[name], value, `${specifier} has two of ${name}`);
  }
}
