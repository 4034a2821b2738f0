/** Runs the code of a page of the manual, as it is printed but for the names on the broker. */
import { NestFactory } from '@nestjs/core';
import { transformSync } from '@swc/core';
import { closedAfterTest, recordingLogger } from '../support/app.js';
import { SWC } from '../support/compile.js';
import { readPage } from './pages.mjs';

export interface Recipe {
  /** The file's name in `docs`, without `.md`. */
  page: string;
  /** For each exchange and queue of the page, the name to use on the shared broker. */
  names: Record<string, string>;
  /** Which of its `ts` blocks, from 0. Default: all. */
  blocks?: number[];
}

const DECLARED = /^(?:export )?(?:const|class|(?:async )?function) (\w+)/gm;
const IMPORTED = /^import \{([^}]+)\} from ('.+');/gm;

/**
 * The body of an async function of `require` and `scope`. Each block sees what those before it have declared or imported,
 * and adds its own to `scope`.
 */
export function scriptOf({ page, names, blocks }: Recipe): string {
  const { examples } = readPage(`docs/${page}.md`);
  const chosen: { code: string }[] = blocks?.map((index) => examples[index]) ?? examples;
  return chosen
    .map(({ code }) => {
      const renamed = code.replace(/'([\w-]+)'/g, (text, name) =>
        Object.hasOwn(names, name) ? `'${names[name]}'` : text,
      );
      const declared = [...code.matchAll(DECLARED)].map(([, name]) => name);
      const imported = [...code.matchAll(IMPORTED)].flatMap(([, list]) =>
        list.split(',').flatMap((item) => (/^\s*(type |$)/.test(item) ? [] : item.trim().split(' ').slice(-1))),
      );
      const source = `${renamed}\nObject.assign(scope, { ${[...declared, ...imported].join(', ')} });`;
      return `with (scope) await (async (exports) => {\n${transformSync(source, SWC).code}\n})({});`;
    })
    .join('\n');
}

/** Resolves with what the blocks declare. `env` holds while they run, and `scope` has the names that they take as given. */
export async function runRecipe(recipe: Recipe, env: Record<string, string> = {}, scope: Record<string, any> = {}) {
  const script = new Function('require', 'scope', `return (async () => {\n${scriptOf(recipe)}\n})();`);
  const replaced = jest.replaceProperty(process, 'env', { ...process.env, ...env });
  try {
    await script(require, scope);
  } finally {
    replaced.restore();
    if (scope.app) closedAfterTest(scope.app);
  }
  return scope;
}

/** Starts a page's `AppModule` on a free loopback port. */
export async function startRecipe(recipe: Recipe, env?: Record<string, string>) {
  const scope = await runRecipe(recipe, env);
  const { logs, logger } = recordingLogger();
  const app = closedAfterTest(await NestFactory.create(scope.AppModule, { logger, abortOnError: false }));
  await app.listen(0, '127.0.0.1');
  const lines = (start: string) => logs.map(({ message }) => message).filter((line) => line.startsWith(start));
  return { app, scope, lines };
}
