import { readFileSync, writeFileSync } from 'node:fs';
import * as prettier from 'prettier';

/** Replaces what stands between each `<!-- generated:name -->` of a page and its `<!-- /generated -->`. */
export async function rewriteBlocks(file, blocks) {
  let page = readFileSync(file, 'utf8');
  for (const [name, content] of Object.entries(blocks)) {
    const block = new RegExp(`(<!-- generated:${name} -->).*?(<!-- /generated -->)`, 's');
    if (!block.test(page)) throw new Error(`${file} has no generated block "${name}".`);
    page = page.replace(block, (_, start, end) => [start, content, end].join('\n\n'));
  }
  writeFileSync(file, await prettier.format(page, { ...(await prettier.resolveConfig(file)), filepath: file }));
}
