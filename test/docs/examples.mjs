/**
 * Compiles the pages' examples. Each becomes a module with the same line numbers. A name that it doesn't declare comes
 * from an earlier example on its page, or else from prelude.ts.
 */
import { join, relative } from 'node:path';
import ts from 'typescript';
import { ROOT } from '../../scripts/run.mjs';

const FOLDER = join(ROOT, 'test/docs');
const PRELUDE = join(FOLDER, 'prelude.ts');

const OPTIONS = {
  target: ts.ScriptTarget.ES2022,
  lib: ['lib.es2023.d.ts'],
  module: ts.ModuleKind.ES2022,
  moduleResolution: ts.ModuleResolutionKind.Bundler,
  moduleDetection: ts.ModuleDetectionKind.Force,
  types: ['node', 'jest'],
  typeRoots: [join(ROOT, 'node_modules/@types')],
  strict: true,
  noImplicitOverride: true,
  noImplicitReturns: true,
  experimentalDecorators: true,
  // Or a lone `option: value` would pass as a labelled statement, with nothing checked.
  allowUnusedLabels: false,
  skipLibCheck: true,
  noEmit: true,
};

/** The problems of all the pages' examples against the entry points' declarations, as `{ path, line, message }`. */
export function checkExamples(pages, entryPoints) {
  const paths = Object.fromEntries(entryPoints.map(({ specifier, file }) => [specifier, [file]]));
  const options = { ...OPTIONS, paths };
  const modules = new Map();
  const host = hostWith(modules, options);

  const prelude = ts.createProgram([PRELUDE], options, host);
  const checker = prelude.getTypeChecker();
  const given = checker.getExportsOfModule(checker.getSymbolAtLocation(prelude.getSourceFile(PRELUDE)));
  for (const { path, examples } of pages) {
    const scope = new Map(given.map(({ name }) => [name, `import { ${name} } from './prelude';`]));
    for (const { line, code } of examples) {
      const name = `example-${modules.size}`;
      modules.set(join(FOLDER, `${name}.ts`), { path, line, text: asModule(name, code, scope) });
    }
  }

  const program = ts.createProgram([PRELUDE, ...modules.keys()], options, host);
  return program.getRootFileNames().flatMap((fileName) => {
    const file = program.getSourceFile(fileName);
    const { path = relative(ROOT, fileName), line = 1 } = modules.get(fileName) ?? {};
    const diagnostics = [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)];
    return [...diagnostics, ...evasionsIn(file)].map(({ start, messageText }) => ({
      path,
      line: line + file.getLineAndCharacterOfPosition(start).line,
      message: ts.flattenDiagnosticMessageText(messageText, '\n'),
    }));
  });
}

/** Serves the examples from memory, and parses each file once for both programs. */
function hostWith(modules, options) {
  const host = ts.createCompilerHost(options);
  const parsed = new Map();
  const { getSourceFile } = host;
  host.fileExists = (name) => modules.has(name) || ts.sys.fileExists(name);
  host.readFile = (name) => modules.get(name)?.text ?? ts.sys.readFile(name);
  host.getSourceFile = (name, ...rest) => {
    if (!parsed.has(name)) parsed.set(name, getSourceFile(name, ...rest));
    return parsed.get(name);
  };
  return host;
}

/** Imports what the code takes from `scope`, and adds to `scope` what it declares. */
function asModule(moduleName, code, scope) {
  const body = withMethodsInClasses(code);
  const file = ts.createSourceFile('example.ts', body, OPTIONS.target);
  const declared = new Set(file.statements.flatMap(namesDeclaredBy));
  const used = new Set(nodesOf(file).flatMap((node) => (ts.isIdentifier(node) ? [node.text] : [])));
  const imports = [...used].filter((name) => scope.has(name) && !declared.has(name)).map((name) => scope.get(name));
  for (const name of declared) scope.set(name, `import { ${name}_ as ${name} } from './${moduleName}';`);
  return `${imports.join('')}${body}\nexport { ${[...declared].map((name) => `${name} as ${name}_`).join(', ')} };`;
}

/** A paragraph that starts with a decorator and holds no class is a method of some provider. */
function withMethodsInClasses(code) {
  const isMethod = (paragraph) => /^@/m.test(paragraph) && !/^(export )?(abstract )?class /m.test(paragraph);
  return code
    .split(/\n\n(?=\S)/)
    .map((paragraph, index) => (isMethod(paragraph) ? `class Provider${index} { ${paragraph}\n}` : `${paragraph}\n`))
    .join('\n');
}

function namesDeclaredBy(node) {
  if (ts.isVariableStatement(node)) return node.declarationList.declarations.flatMap(namesDeclaredBy);
  if (ts.isImportDeclaration(node)) {
    const { name, namedBindings } = node.importClause ?? {};
    return [{ name }, ...(namedBindings?.elements ?? [namedBindings ?? {}])].flatMap(namesDeclaredBy);
  }
  if (node.name === undefined) return [];
  return ts.isIdentifier(node.name) ? [node.name.text] : node.name.elements.flatMap(namesDeclaredBy);
}

/** Ways to pass without being checked. `@ts-expect-error` is none, since it fails where there is no error. */
function evasionsIn(file) {
  const anys = nodesOf(file).filter((node) => node.kind === ts.SyntaxKind.AnyKeyword);
  return [
    ...anys.map((node) => ({ start: node.getStart(file), messageText: 'Give this a type other than any.' })),
    ...[...file.text.matchAll(/@ts-(ignore|nocheck)/g)].map(({ index, 0: directive }) => ({
      start: index,
      messageText: `Remove ${directive}, and fix what it hides.`,
    })),
  ];
}

function nodesOf(root) {
  const nodes = [];
  const visit = (node) => {
    nodes.push(node);
    ts.forEachChild(node, visit);
  };
  visit(root);
  return nodes;
}
