/** Shows that the rule on imports can fail. `npm run lint` runs it. */
import { RuleTester } from 'eslint';
import { join } from 'node:path';
import tseslint from 'typescript-eslint';
import { layers } from '../../scripts/eslint-layers.mjs';
import { ROOT } from '../../scripts/run.mjs';

const importing = (file, specifier) => ({
  filename: join(ROOT, 'libs', file),
  code: `import type { A } from '${specifier}';`,
});
const refused = (file, specifier, message) => ({ ...importing(file, specifier), errors: [{ message }] });

new RuleTester({ languageOptions: { parser: tseslint.parser } }).run('layers', layers, {
  valid: [importing('nest/new.ts', '../runtime/index.js'), importing('runtime/rpc/new.ts', '../plan/plan.js')],
  invalid: [
    refused('runtime/new.ts', 'rxjs', /no package/),
    refused('core/new.ts', '../runtime/index.js', /only from core/),
    refused('nest/new.ts', '../runtime/runtime.js', /from its index/),
    refused('runtime/plan/new.ts', '../rpc/headers.js', /folders before it/),
    refused('runtime/plan/new.ts', '../index.js', /folders before it/),
    refused('runtime/unlisted/new.ts', '../plan/plan.js', /new folder/),
    refused('runtime/support/clock.ts', './monitor.js', /closes a cycle/),
  ],
});
