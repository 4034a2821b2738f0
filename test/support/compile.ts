import { transformFileSync, type Options } from '@swc/core';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const ROOT = join(__dirname, '../..');
export const SWC: Options = {
  jsc: {
    parser: { syntax: 'typescript', decorators: true },
    transform: { legacyDecorator: true, decoratorMetadata: true },
    target: 'es2022',
  },
  module: { type: 'commonjs' },
};

/** What a compiled program needs to find its packages and its driver. */
export const CHILD_ENV = { NODE_PATH: join(ROOT, 'node_modules'), TEST_DRIVER: process.env.TEST_DRIVER };

/** Compiles the libraries and the program at `main` into `folder`, for a child process. Returns the file to run. */
export function compileProgram(folder: string, main: string): string {
  const write = (path: string, code: string) => {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), code);
  };
  const libraries = readdirSync(join(ROOT, 'libs'), { recursive: true, encoding: 'utf8' })
    .filter((file) => /(?<!\.spec)\.ts$/.test(file))
    .map((file) => join('libs', file));
  for (const file of [...libraries, `${main}.ts`, 'test/support/driver.ts']) {
    write(file.replace(/ts$/, 'js'), transformFileSync(join(ROOT, file), SWC).code);
  }
  write('node_modules/nestjs-amqp-kit.js', `module.exports = require('../libs/nest/index.js');`);
  return join(folder, `${main}.js`);
}
