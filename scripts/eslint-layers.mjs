import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import ts from 'typescript';
import { ROOT } from './run.mjs';

// Package roots only: deep paths differ between Nest 11 and 12.
const NEST = ['@nestjs/common', '@nestjs/core', '@nestjs/microservices', 'reflect-metadata', 'rxjs'];
// The one exception. It has this path in both, and is loaded only for an `AmqpServer` with `inbox`.
const RPC_EXCEPTIONS_HANDLER = '@nestjs/microservices/exceptions/rpc-exceptions-handler.js';
const BELOW_TOOLS = ['core', 'wire', 'amqp091', 'amqp10', 'stream', 'runtime', 'otel', 'nest', 'outbox'];

/** What each library may import, beside itself and `node:` modules. */
const LAYERS = {
  core: { libs: [] },
  wire: { libs: ['core'], packages: ['ws'] },
  runtime: { libs: ['core'] },
  otel: { libs: ['core'], packages: ['@opentelemetry/api'] },
  amqp091: { libs: ['core', 'wire'] },
  amqp10: { libs: ['core', 'wire'] },
  stream: { libs: ['core', 'wire', 'amqp10/codec'] },
  nest: { libs: ['core', 'runtime', 'amqp091'], packages: [...NEST, RPC_EXCEPTIONS_HANDLER] },
  outbox: { libs: ['core', 'wire', 'amqp091/codec', 'runtime', 'nest'], packages: NEST },
  console: { libs: ['core', 'runtime', 'nest', 'outbox'], packages: NEST },
  testing: { libs: BELOW_TOOLS, packages: NEST },
  cli: { libs: [...BELOW_TOOLS, 'console'], packages: NEST },
};

/** A folder of the runtime imports only from those before it. The files at its root come last. */
const RUNTIME_FOLDERS = [
  'support',
  'routing',
  'options',
  'message',
  'plan',
  'events',
  'pipeline',
  'connection',
  'topology',
  'publishing',
  'consuming',
  'rpc',
  'middleware',
  'admin',
];
const WITHOUT_CYCLES = ['runtime', 'nest', 'outbox', 'console'];

const withinLibs = (path) => relative(join(ROOT, 'libs'), path).split(sep).join('/');
const fileOf = (importer, specifier) => resolve(dirname(importer), specifier).replace(/\.js$/, '.ts');

function problemInRuntime(importer, target) {
  const [from, to] = [importer, target].map((path) => path.split('/'));
  if (from[0] !== 'runtime') return target === 'runtime/index.ts' ? undefined : 'Import the runtime from its index.js.';
  const placeOf = (parts) => (parts.length > 2 ? RUNTIME_FOLDERS.indexOf(parts[1]) : RUNTIME_FOLDERS.length);
  if (placeOf(from) < 0 || placeOf(to) < 0) return 'Give the new folder its place in RUNTIME_FOLDERS.';
  return placeOf(to) > placeOf(from) ? `runtime/${from[1]} may import only from the folders before it.` : undefined;
}

const imports = new Map();

/** Type imports count too. */
function importsOf(file) {
  if (!imports.has(file)) {
    const { importedFiles } = ts.preProcessFile(existsSync(file) ? readFileSync(file, 'utf8') : '');
    const local = importedFiles.filter(({ fileName }) => fileName.startsWith('.'));
    imports.set(
      file,
      local.map(({ fileName }) => fileOf(file, fileName)),
    );
  }
  return imports.get(file);
}

function leadsTo(start, goal) {
  const reached = new Set([start]);
  for (const file of reached) for (const next of importsOf(file)) reached.add(next);
  return reached.has(goal);
}

/** An ESLint rule that holds every import in `libs/` to the tables above. */
export const layers = {
  meta: { type: 'problem', schema: [] },
  create(context) {
    const importer = withinLibs(context.filename);
    const [lib] = importer.split('/');
    const { libs = [], packages = [] } = LAYERS[lib] ?? {};

    function problemWith(specifier) {
      if (specifier.startsWith('node:') || packages.includes(specifier)) return undefined;
      if (!specifier.startsWith('.'))
        return `libs/${lib} may import no package but ${['node:*', ...packages].join(', ')}.`;
      const file = fileOf(context.filename, specifier);
      const target = withinLibs(file);
      const allowed = [lib, ...libs];
      if (!allowed.some((folder) => target.startsWith(`${folder}/`)))
        return `libs/${lib} may import only from ${allowed.join(', ')}.`;
      const problem = target.startsWith('runtime/') ? problemInRuntime(importer, target) : undefined;
      if (problem !== undefined) return problem;
      return WITHOUT_CYCLES.includes(lib) && leadsTo(file, context.filename)
        ? 'This import closes a cycle.'
        : undefined;
    }

    function check({ source }) {
      const message = typeof source?.value === 'string' ? problemWith(source.value) : undefined;
      if (message !== undefined) context.report({ node: source, message });
    }

    return { 'ImportDeclaration, ImportExpression, TSImportType, ExportNamedDeclaration, ExportAllDeclaration': check };
  },
};
