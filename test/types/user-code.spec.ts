import { join } from 'node:path';
import ts from 'typescript';

const ROOT = join(__dirname, '../..');

it('lets strict user code compile, and refuses what it should', () => {
  const file = join(__dirname, 'user-code.ts');
  const { config } = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent({ ...config, include: [file] }, ts.sys, ROOT);
  const program = ts.createProgram([file], options);
  const problems = program.getSemanticDiagnostics(program.getSourceFile(file));
  expect(problems.map((problem) => ts.formatDiagnostic(problem, ts.createCompilerHost(options)))).toEqual([]);
}, 120_000);
