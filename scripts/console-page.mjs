/** Bundles the console's page into the module that libs/console/page-bundle.d.ts describes. */
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
let bundled;

function bundle() {
  const { outputFiles, metafile } = buildSync({
    absWorkingDir: ROOT,
    entryPoints: ['libs/console/page/main.tsx', 'libs/console/page/styles/index.css'],
    outdir: 'unused',
    bundle: true,
    minify: true,
    target: ['chrome123', 'firefox128', 'safari17.5'],
    write: false,
    metafile: true,
  });
  const [script, style] = ['.js', '.css'].map((end) => outputFiles.find(({ path }) => path.endsWith(end)).text);
  const parts = { SCRIPT: `/*\n${noticesOf(Object.keys(metafile.inputs))}\n*/\n${script}`, STYLE: style };
  // The page holds them inline, where these would end them early. A browser drops a carriage return before it hashes.
  const unsafe = /<\/(script|style)|<!--|\r/i.exec(parts.SCRIPT + parts.STYLE);
  if (unsafe) throw new Error(`The console's page can't hold ${JSON.stringify(unsafe[0])}`);
  return parts;
}

/** The licence of each bundled package. They are part of the script, so they go wherever it goes. */
function noticesOf(inputs) {
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const notices = [...folders].sort().map((folder) => {
    const read = (file) => readFileSync(join(ROOT, folder, file), 'utf8');
    const { name, version } = JSON.parse(read('package.json'));
    return `This page includes ${name} ${version}:\n\n${read('LICENSE').replaceAll('\r', '').trim()}`;
  });
  return notices.join('\n\n');
}

function moduleText(format) {
  const declare = (name) => (format === 'esm' ? `export const ${name}` : `exports.${name}`);
  bundled ??= bundle();
  return Object.entries(bundled)
    .map(([name, text]) => `${declare(name)} = ${JSON.stringify(text)};\n`)
    .join('');
}

/** Writes it into a build of the libraries. `format` is `cjs` or `esm`. */
export function writeConsolePage(folder, format) {
  mkdirSync(join(folder, 'console'), { recursive: true });
  writeFileSync(join(folder, 'console/page-bundle.js'), moduleText(format));
}

/** As a transformer of jest's, it gives the tests today's page without a build. */
export default {
  getCacheKey: () => createHash('sha256').update(moduleText('cjs')).digest('hex'),
  process: () => ({ code: moduleText('cjs') }),
};
