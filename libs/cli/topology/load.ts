/**
 * Reads the plan from a compiled module. The app may hold another Nest and another copy of this package than the command
 * does, so both are reached from the module's own folder, by string tokens, and never imported here.
 */
import { existsSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Type } from '@nestjs/common';
import type * as NestCore from '@nestjs/core';
import { messageOf } from '../../core/errors.js';
import { suggest } from '../../core/schema.js';
import type { REGISTRY } from '../../nest/lifecycle.js';
import type { PlannedConnection, Registry } from '../../nest/registry.js';
import { EXIT, Failure, usageError } from '../exit.js';

const REGISTRY_TOKEN: typeof REGISTRY = 'nestjs-amqp-kit:registry';
const USUAL_FILES = ['dist/app.module.js', 'dist/src/app.module.js'];
const MODULE_KEYS = ['imports', 'providers', 'controllers', 'exports'];
const NO_TRANSPORT = { listen: () => undefined, close: () => undefined };

type Exports = Readonly<Record<string, unknown>>;

export async function loadConnections(
  given: string | undefined,
  exportName: string | undefined,
): Promise<PlannedConnection[]> {
  const file = fileOf(given);
  try {
    const core = createRequire(resolve(file)).resolve('@nestjs/core');
    const { NestFactory } = (await importFile(core)) as unknown as typeof NestCore;
    const root = await rootOf(await importFile(file), exportName);
    // Of Nest's three kinds of app, this one needs no HTTP platform and runs no hook until it is told to.
    const options = { strategy: NO_TRANSPORT, abortOnError: false, logger: false as const };
    const app = await NestFactory.createMicroservice(root as Type, options);
    const connections = registryOf(app)?.inspect() ?? [];
    if (connections.length === 0)
      throw new Error('it has no connection; give the module that imports AmqpModule.forRoot()');
    return connections;
  } catch (error) {
    const isSource = (error as NodeJS.ErrnoException | undefined)?.code === 'ERR_UNKNOWN_FILE_EXTENSION';
    const fix = isSource ? '. Build the app, and give the compiled file' : '';
    throw new Failure(EXIT.module, `Can't load ${file}: ${messageOf(error)}${fix}`);
  }
}

function fileOf(given: string | undefined): string {
  const file = given ?? USUAL_FILES.find((path) => existsSync(path));
  if (file === undefined) throw usageError(`Give the compiled module's file; there is no ${USUAL_FILES.join(' or ')}`);
  if (/^main\.[cm]?[jt]s$/.test(basename(file))) {
    throw usageError(`Loading ${file} would start the app; give its root module's file, such as app.module.js`);
  }
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) throw new Failure(EXIT.module, `There is no file ${file}`);
  return file;
}

/** Node guesses a CommonJS file's named exports and may miss some, but its default export holds them all. */
async function importFile(file: string): Promise<Exports> {
  const namespace = (await import(pathToFileURL(file).href)) as Exports;
  const whole = namespace.default;
  if (typeof whole !== 'object' || whole === null || isModule(whole) || whole instanceof Promise) return namespace;
  return { ...namespace, default: undefined, 'module.exports': undefined, ...whole };
}

function rootOf(exports: Exports, wanted: string | undefined): unknown {
  const names = Object.keys(exports).filter((name) => isModule(exports[name]) || exports[name] instanceof Promise);
  const name =
    wanted ??
    ['AppModule', 'default'].find((usual) => names.includes(usual)) ??
    (names.length === 1 ? names[0] : undefined);
  if (name !== undefined && names.includes(name)) return exports[name];
  if (names.length === 0) throw new Error('it exports no Nest module');
  if (wanted !== undefined) throw new Error(`it exports no module named ${wanted}; ${suggest(wanted, names)}`);
  throw new Error(`it exports several modules; choose with --export from ${names.join(', ')}`);
}

/** A class with `@Module()`, or a dynamic module. */
function isModule(value: unknown): boolean {
  if (typeof value === 'function') return MODULE_KEYS.some((key) => Reflect.hasMetadata(key, value));
  return typeof (value as { module?: unknown } | null | undefined)?.module === 'function';
}

function registryOf(app: { get<T>(token: string): T }): Registry | undefined {
  try {
    return app.get<Registry>(REGISTRY_TOKEN);
  } catch {
    return undefined;
  }
}
