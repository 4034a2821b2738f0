import { join } from 'node:path';
import ts from 'typescript';

const ROOT = join(__dirname, '../..');

it('lets strict user code compile, and refuses what it should', () => {
  const files = ['user-code.ts', 'contracts.ts'].map((name) => join(__dirname, name));
  const { config } = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent({ ...config, include: files }, ts.sys, ROOT);
  const program = ts.createProgram(files, options);
  const problems = files.flatMap((file) => program.getSemanticDiagnostics(program.getSourceFile(file)));
  expect(problems.map((problem) => ts.formatDiagnostic(problem, ts.createCompilerHost(options)))).toEqual([]);
}, 120_000);
