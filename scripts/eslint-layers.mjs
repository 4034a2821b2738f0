import { dirname, join, relative, resolve, sep } from 'node:path';
import { ROOT } from './run.mjs';

// Package roots only: deep paths differ between Nest 11 and 12.
const NEST = ['@nestjs/common', '@nestjs/core', '@nestjs/microservices', 'reflect-metadata', 'rxjs'];
const BELOW_TOOLS = ['core', 'wire', 'amqp091', 'amqp10', 'stream', 'runtime', 'otel', 'nest'];

/** What each library may import, beside itself and `node:` modules. */
const LAYERS = {
  core: { libs: [] },
  wire: { libs: ['core'] },
  runtime: { libs: ['core'] },
  otel: { libs: ['core'], packages: ['@opentelemetry/api'] },
  amqp091: { libs: ['core', 'wire'] },
  amqp10: { libs: ['core', 'wire'] },
  stream: { libs: ['core', 'wire', 'amqp10/codec'] },
  nest: { libs: ['core', 'runtime', 'amqp091'], packages: NEST },
  testing: { libs: BELOW_TOOLS, packages: NEST },
  cli: { libs: BELOW_TOOLS, packages: NEST },
};

const withinLibs = (path) => relative(join(ROOT, 'libs'), path).split(sep).join('/');

/** An ESLint rule that holds every import in `libs/` to the table above. */
export const layers = {
  meta: { type: 'problem', schema: [] },
  create(context) {
    const [lib] = withinLibs(context.filename).split('/');
    const { libs = [], packages = [] } = LAYERS[lib] ?? {};

    function problemWith(specifier) {
      if (specifier.startsWith('node:') || packages.includes(specifier)) return undefined;
      if (!specifier.startsWith('.'))
        return `libs/${lib} may import no package but ${['node:*', ...packages].join(', ')}.`;
      const target = withinLibs(resolve(dirname(context.filename), specifier));
      const allowed = [lib, ...libs];
      if (allowed.some((folder) => target.startsWith(`${folder}/`))) return undefined;
      return `libs/${lib} may import only from ${allowed.join(', ')}.`;
    }

    function check({ source }) {
      const message = typeof source?.value === 'string' ? problemWith(source.value) : undefined;
      if (message !== undefined) context.report({ node: source, message });
    }

    return { 'ImportDeclaration, ImportExpression, TSImportType, ExportNamedDeclaration, ExportAllDeclaration': check };
  },
};
