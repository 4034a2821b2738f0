/** Builds the package afresh, and lays it out as users have it: the command in one place, each app with a copy of its own. */
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { transformSync } from '@swc/core';

export const ROOT = join(__dirname, '../..');
const PACKAGE = 'node_modules/nestjs-amqp-kit';

export interface Installed {
  /** There is no Nest within its reach. */
  readonly bin: string;
  /** CommonJS, with the fixtures in `dist` and the sample in `sample`. */
  readonly nest11: string;
  /** ESM, with the fixtures in `dist`. */
  readonly nest12: string;
}

const node = (...args: string[]) => promisify(execFile)(process.execPath, args, { cwd: ROOT });

export async function install(folder: string): Promise<Installed> {
  const built = join(folder, 'tool', PACKAGE);
  const dist = join(built, 'dist/esm');
  const options = ['--noCheck', '--declaration', 'false', '--outDir', dist];
  await Promise.all([
    node('node_modules/typescript/bin/tsc', '-p', 'tsconfig.esm.json', ...options),
    node('-e', `import('./scripts/dependencies.mjs').then((m) => m.ensureDependencies('test/nest12'))`),
    node('-e', `import('./scripts/console-page.mjs').then((m) => m.writeConsolePage(process.argv[1], 'esm'))`, dist),
  ]);
  cpSync(join(ROOT, 'package.json'), join(built, 'package.json'));
  symlinkSync(join(ROOT, 'node_modules/ws'), join(built, '../ws'));
  write(join(built, 'dist/esm/package.json'), '{ "type": "module" }');

  const app = (name: string, type: 'commonjs' | 'module', dependencies: string) => {
    const root = join(folder, 'apps', name);
    cpSync(built, join(root, PACKAGE), { recursive: true });
    symlinkSync(join(ROOT, dependencies, 'node_modules/@nestjs'), join(root, 'node_modules/@nestjs'));
    write(join(root, 'package.json'), JSON.stringify({ name: 'shop', version: '1.2.3', type }));
    compile(join(__dirname, 'fixtures'), join(root, 'dist'), type);
    return root;
  };
  // Each app has its own Nest, and finds all else one level up.
  mkdirSync(join(folder, 'apps'));
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'apps/node_modules'));
  const nest11 = app('nest11', 'commonjs', '.');
  compile(join(ROOT, 'apps/sample/src'), join(nest11, 'sample'), 'commonjs');
  const { bin } = JSON.parse(readFileSync(join(built, 'package.json'), 'utf8'));
  return { bin: join(built, bin['nestjs-amqp-kit']), nest11, nest12: app('nest12', 'module', 'test/nest12') };
}

function compile(from: string, to: string, type: 'commonjs' | 'module'): void {
  for (const file of readdirSync(from, { recursive: true, encoding: 'utf8' })) {
    if (!file.endsWith('.ts') || file.endsWith('.spec.ts')) continue;
    const { code } = transformSync(readFileSync(join(from, file), 'utf8'), {
      jsc: {
        parser: { syntax: 'typescript', decorators: true },
        transform: { legacyDecorator: true, decoratorMetadata: true },
        target: 'es2022',
      },
      module: { type: type === 'module' ? 'es6' : 'commonjs' },
    });
    write(join(to, file.replace(/\.ts$/, '.js')), code);
  }
}

export function write(file: string, text: string): void {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text);
}
