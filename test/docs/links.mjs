import { existsSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { ROOT } from '../../scripts/run.mjs';
import { readPage } from './pages.mjs';

const CODE_SPAN = /(`+).*?\1/g;
/** Inline links and images, reference definitions, and HTML attributes. */
const TARGET = /(?:\]\(<?|^\s*\[[^\]]+\]:\s*<?|\b(?:href|src)=")([^\s)>"]+)/g;
const ELSEWHERE = /^([a-z][a-z\d+.-]*:|\/\/)/i;

/** Every relative link of a page whose file or heading isn't there under `root`, as `{ path, line, message }`. */
export function checkLinks(page, root = ROOT) {
  return page.prose.flatMap((text, index) =>
    [...text.replace(CODE_SPAN, '').matchAll(TARGET)]
      .map(([, target]) => (ELSEWHERE.test(target) ? undefined : problemWith(target, page, root)))
      .filter((message) => message !== undefined)
      .map((message) => ({ path: page.path, line: index + 1, message })),
  );
}

function problemWith(target, page, root) {
  const [file, anchor] = target.split('#').map(decodeURIComponent);
  const path = file === '' ? page.path : posix.join(posix.dirname(page.path), file);
  if (file !== '' && (path.startsWith('../') || !existsSync(join(root, path))))
    return `The link to ${target} leads to no file.`;
  if (anchor === undefined || !path.endsWith('.md')) return undefined;
  const anchors = anchorsOf(file === '' ? page : readPage(path, readFileSync(join(root, path), 'utf8')));
  return anchors.includes(anchor) ? undefined : `The link to ${target} leads to no heading of ${path}.`;
}

/** As GitHub makes them from the headings. */
function anchorsOf({ prose }) {
  const anchors = [];
  for (const line of prose) {
    const heading = /^#{1,6}\s+(.*\S)/.exec(line)?.[1];
    if (heading === undefined) continue;
    const slug = heading
      .replace(/\]\([^)]*\)/g, '')
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-');
    let anchor = slug;
    for (let repeat = 1; anchors.includes(anchor); repeat++) anchor = `${slug}-${repeat}`;
    anchors.push(anchor);
  }
  return anchors;
}
