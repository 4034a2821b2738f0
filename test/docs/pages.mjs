import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../scripts/run.mjs';

export function listPages() {
  const docs = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
  return ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...docs.map((name) => `docs/${name}`)];
}

/**
 * Splits a Markdown page into its TypeScript `examples`, each with the `line` at which its `code` starts, and its
 * `prose`: the page's lines, with those of every code block blank.
 */
export function readPage(path, text = readFileSync(join(ROOT, path), 'utf8')) {
  const blocks = [];
  let open;
  const prose = text.split('\n').map((line, index) => {
    const [, fence, language] = /^\s*(`{3,}|~{3,})\s*(\w*)/.exec(line) ?? [];
    if (open === undefined && fence === undefined) return line;
    if (open === undefined) blocks.push((open = { fence, language, line: index + 2, lines: [] }));
    else if (fence?.startsWith(open.fence) && language === '') open = undefined;
    else open.lines.push(line);
    return '';
  });
  if (open !== undefined) throw new Error(`${path}:${open.line - 1}: This code block is never closed.`);

  const examples = blocks
    .filter(({ language }) => /^(ts|typescript)$/i.test(language))
    // A block that imports the repository's own files is for contributors, and can't use the published types.
    .filter(({ lines }) => !/^\/\/ (libs|test)\//.test(lines[0]))
    .map(({ line, lines }) => ({ line, code: lines.join('\n') }));
  return { path, examples, prose };
}
