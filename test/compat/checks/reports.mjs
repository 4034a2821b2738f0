/** Lets the compiler read API reports as declaration files. */
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { MANIFEST, ROOT } from '../../../scripts/run.mjs';

const OPTIONS = {
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.Preserve,
  strict: true,
  experimentalDecorators: true,
  types: ['node'],
  typeRoots: [join(ROOT, 'node_modules/@types')],
};

/** Other packages' declarations, which take most of a compilation's time. */
const parsed = new Map();

/** The declarations in each report of `folder`, by the specifier that users import. */
export function readReports(folder) {
  const entries = readdirSync(folder).map((file) => {
    const entryPoint = file.replace(/\.api\.md$/, '');
    const [, declarations] = /^```ts\n(.*)^```/ms.exec(readFileSync(join(folder, file), 'utf8'));
    return [entryPoint === 'index' ? MANIFEST.name : `${MANIFEST.name}/${entryPoint}`, declarations];
  });
  return Object.fromEntries(entries);
}

/**
 * Compiles each set of reports, and `sources` (text by path), whose imports lead to the first set.
 * Returns the `checker`, the `sources` as syntax trees, and `sets` with each report as a syntax tree.
 */
export function compile(sets, sources = {}) {
  // Never written. Inside the checkout, so that their imports resolve.
  const pathOf = (index, specifier) => join(ROOT, '.cache/reports', String(index), `${specifier}.d.ts`);
  const texts = new Map(Object.entries(sources));
  sets.forEach((reports, index) => {
    // Without `export {}`, a declaration file exports all that it declares.
    for (const [specifier, text] of Object.entries(reports)) texts.set(pathOf(index, specifier), `${text}\nexport {};`);
  });

  const paths = Object.fromEntries(Object.keys(sets[0]).map((specifier) => [specifier, [pathOf(0, specifier)]]));
  const options = { ...OPTIONS, paths };
  const disk = ts.createCompilerHost(options, true);
  const host = {
    ...disk,
    directoryExists: undefined,
    fileExists: (path) => texts.has(path) || disk.fileExists(path),
    getSourceFile(path, language) {
      if (texts.has(path)) return ts.createSourceFile(path, texts.get(path), language, true);
      if (!parsed.has(path)) parsed.set(path, disk.getSourceFile(path, language));
      return parsed.get(path);
    },
  };
  const program = ts.createProgram([...texts.keys()], options, host);
  return {
    checker: program.getTypeChecker(),
    sources: Object.keys(sources).map((path) => program.getSourceFile(path)),
    sets: sets.map(
      (reports, index) =>
        new Map(Object.keys(reports).map((specifier) => [specifier, program.getSourceFile(pathOf(index, specifier))])),
    ),
  };
}

export function exportsOf(checker, report) {
  return checker.getExportsOfModule(checker.getSymbolAtLocation(report));
}

export function membersOfUnion(type) {
  return type.isUnion() ? type.types : [type];
}

export function stringsOf(type) {
  return membersOfUnion(type)
    .filter((member) => member.isStringLiteral())
    .map(({ value }) => value);
}
