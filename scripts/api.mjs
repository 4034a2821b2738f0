/** Writes a report of each entry point's types into api/. With `--check`, compares instead and fails on a difference. */
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import ts from 'typescript';
import { emitDeclarations } from './declarations.mjs';
import { ROOT } from './run.mjs';

const COMMITTED = join(ROOT, 'api');
const COMPILER_OPTIONS = { target: 'es2022', lib: ['es2023'], module: 'node16', strict: true, types: ['node'] };

const { check } = parseArgs({ options: { check: { type: 'boolean' } } }).values;
const { folder, entryPoints } = await emitDeclarations();
const fresh = join(folder, 'api');
mkdirSync(fresh);

const configs = entryPoints.map(configFor);
const compilerState = CompilerState.create(configs[0], { additionalEntryPoints: entryPoints.map(({ file }) => file) });
for (const config of configs) {
  const messageCallback = (message) => (message.handled = message.logLevel !== 'error');
  if (!Extractor.invoke(config, { compilerState, localBuild: true, messageCallback }).succeeded) process.exit(1);
}
if (check) compare();
else rewrite();
checkDeclarations(compilerState.program);

function configFor({ specifier, file }) {
  const [, name = 'index'] = specifier.split('/');
  return ExtractorConfig.prepare({
    packageJsonFullPath: join(ROOT, 'package.json'),
    configObjectFullPath: undefined,
    configObject: {
      projectFolder: ROOT,
      mainEntryPointFilePath: file,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions: COMPILER_OPTIONS, files: [file] } },
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder: fresh,
        reportTempFolder: join(folder, 'temp'),
        // A type that is reached but not exported by name can break users just the same.
        includeForgottenExports: true,
      },
      messages: {
        // These would cover other packages' declarations too. `checkDeclarations` has ours.
        compilerMessageReporting: { default: { logLevel: 'none' } },
        extractorMessageReporting: {
          default: { logLevel: 'error' },
          'ae-forgotten-export': { logLevel: 'none' },
          'ae-missing-release-tag': { logLevel: 'none' },
          'ae-undocumented': { logLevel: 'none' },
          'ae-unresolved-link': { logLevel: 'none' },
        },
      },
    },
  });
}

/** Stripping what is `@internal` can leave a declaration that names something gone, which users would see as `any`. */
function checkDeclarations(program) {
  const ours = program.getSourceFiles().filter(({ fileName }) => fileName.startsWith(folder));
  const problems = ours.flatMap((file) => program.getSemanticDiagnostics(file));
  if (problems.length === 0) return;
  console.error(ts.formatDiagnostics(problems, { ...ts.createCompilerHost({}), getCurrentDirectory: () => folder }));
  console.error('The declarations are broken. Does something public name something that is @internal?');
  process.exitCode = 1;
}

function compare() {
  const { status, error } = spawnSync('diff', ['-ruN', COMMITTED, fresh], { stdio: 'inherit' });
  if (error) throw error;
  if (status === 0) return console.log(`The ${entryPoints.length} entry points match api/.`);
  console.error('\nThe public API differs from api/ as shown above. If that is meant, run `npm run api` and commit.');
  process.exitCode = 1;
}

function rewrite() {
  rmSync(COMMITTED, { recursive: true, force: true });
  cpSync(fresh, COMMITTED, { recursive: true });
  console.log(`Wrote ${entryPoints.length} reports into api/.`);
}
