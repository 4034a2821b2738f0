/**
 * Reads the plan from a compiled module. The app may use other copies of Nest and of this package than the command
 * does, so neither is imported here. Nest is resolved from the module's own folder, and this package's registry is
 * looked up by a string token.
 */
import { existsSync, readFileSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Type } from '@nestjs/common';
import type * as NestCore from '@nestjs/core';
import { messageOf } from '../../core/errors.js';
import { suggest } from '../../core/schema.js';
import type { REGISTRY } from '../../nest/lifecycle.js';
import type { INSPECTOR, Inspector, PlannedConnection, Registry } from '../../nest/registry.js';
import { EXIT_CODE, CommandError, usageError } from '../exit.js';

const REGISTRY_TOKEN: typeof REGISTRY = 'nestjs-amqp-kit:registry';
const INSPECTOR_NAME: typeof INSPECTOR = 'nestjs-amqp-kit:inspector';
const DEFAULT_BUNDLE_FILE = 'dist/main.js';
const DEFAULT_MODULE_FILES = ['dist/app.module.js', 'dist/src/app.module.js'];
const MODULE_METADATA_KEYS = ['imports', 'providers', 'controllers', 'exports'];
const NOOP_TRANSPORT = { listen: () => undefined, close: () => undefined };

type Exports = Readonly<Record<string, unknown>>;

export async function loadConnections(
  filePath: string | undefined,
  exportName: string | undefined,
): Promise<PlannedConnection[]> {
  const file = resolveModuleFile(filePath);
  try {
    const nestCorePath = createRequire(resolve(file)).resolve('@nestjs/core');
    const { NestFactory } = (await importFile(nestCorePath)) as unknown as typeof NestCore;
    const rootModule = await findRootModule(await importFile(file), exportName);
    // Of Nest's three kinds of app, a microservice needs no HTTP platform and runs no lifecycle hook until it is
    // started.
    const options = { strategy: NOOP_TRANSPORT, abortOnError: false, logger: false as const };
    const app = await NestFactory.createMicroservice(rootModule as Type, options);
    const connections = registryOf(app)?.inspect() ?? [];
    if (connections.length === 0)
      throw new Error('it has no connection; give the module that imports AmqpModule.forRoot()');
    return connections;
  } catch (error) {
    const isUncompiled = (error as NodeJS.ErrnoException | undefined)?.code === 'ERR_UNKNOWN_FILE_EXTENSION';
    const fix = isUncompiled ? '. Build the app, and give the compiled file' : '';
    throw new CommandError(EXIT_CODE.moduleFailed, `Can't load ${file}: ${messageOf(error)}${fix}`);
  }
}

/** A bundle exports no module, and may have Nest inside it. So it is run, and stopped where it would start. */
export async function loadBundle(file = DEFAULT_BUNDLE_FILE): Promise<PlannedConnection[]> {
  checkExists(file);
  try {
    const source = readFileSync(file, 'latin1');
    if (source.includes(REGISTRY_TOKEN) && !source.includes(INSPECTOR_NAME))
      throw new Error('it holds an earlier nestjs-amqp-kit, with which the app would start; build it again');
    const registry = await new Promise<Registry>((found, failed) => {
      const inspector: Inspector = (started) => new Promise(() => found(started));
      Object.assign(globalThis, { [INSPECTOR_NAME]: inspector });
      process.argv[1] = resolve(file);
      import(pathToFileURL(file).href).catch(failed);
    });
    return registry.inspect();
  } catch (error) {
    throw new CommandError(EXIT_CODE.moduleFailed, `Can't load ${file}: ${messageOf(error)}`);
  }
}

function resolveModuleFile(filePath: string | undefined): string {
  const file = filePath ?? DEFAULT_MODULE_FILES.find((path) => existsSync(path));
  if (file === undefined)
    throw usageError(
      `Give the compiled module's file; there is no ${DEFAULT_MODULE_FILES.join(' or ')}. For a bundle, pass --bundle`,
    );
  if (/^main\.[cm]?[jt]s$/.test(basename(file))) {
    throw usageError(
      `Loading ${file} would start the app; give its root module's file, such as app.module.js. For a bundle, pass --bundle`,
    );
  }
  checkExists(file);
  return file;
}

function checkExists(file: string): void {
  if (!statSync(file, { throwIfNoEntry: false })?.isFile())
    throw new CommandError(EXIT_CODE.moduleFailed, `There is no file ${file}`);
}

/** Node may fail to detect some named exports of a CommonJS file, but the default export has them all. */
async function importFile(file: string): Promise<Exports> {
  const namespace = (await import(pathToFileURL(file).href)) as Exports;
  const defaultExport = namespace.default;
  if (
    typeof defaultExport !== 'object' ||
    defaultExport === null ||
    isModule(defaultExport) ||
    defaultExport instanceof Promise
  )
    return namespace;
  return { ...namespace, default: undefined, 'module.exports': undefined, ...defaultExport };
}

function findRootModule(exports: Exports, exportName: string | undefined): unknown {
  const names = Object.keys(exports).filter((name) => isModule(exports[name]) || exports[name] instanceof Promise);
  const name =
    exportName ??
    ['AppModule', 'default'].find((defaultName) => names.includes(defaultName)) ??
    (names.length === 1 ? names[0] : undefined);
  if (name !== undefined && names.includes(name)) return exports[name];
  if (names.length === 0) throw new Error('it exports no Nest module');
  if (exportName !== undefined)
    throw new Error(`it exports no module named ${exportName}; ${suggest(exportName, names)}`);
  throw new Error(`it exports several modules; choose with --export from ${names.join(', ')}`);
}

/** A class with `@Module()`, or a dynamic module. */
function isModule(value: unknown): boolean {
  if (typeof value === 'function') return MODULE_METADATA_KEYS.some((key) => Reflect.hasMetadata(key, value));
  return typeof (value as { module?: unknown } | null | undefined)?.module === 'function';
}

function registryOf(app: { get<T>(token: string): T }): Registry | undefined {
  try {
    return app.get<Registry>(REGISTRY_TOKEN);
  } catch {
    return undefined;
  }
}
