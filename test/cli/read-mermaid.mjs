/** Renders the flowchart in the given file with Mermaid, which is ESM only, and prints what the picture shows. */
import { readFileSync } from 'node:fs';
import { JSDOM } from 'jsdom';
import mermaid from 'mermaid';

const { svg } = await mermaid.render('chart', readFileSync(process.argv[2], 'utf8'));
const { document } = new JSDOM(svg, { contentType: 'image/svg+xml' }).window;
const all = (selector) => [...document.querySelectorAll(selector)];

/** Without white space, since long labels are wrapped. */
const textOf = (element) => element?.textContent.replace(/\s/g, '') ?? '';
const labels = new Map(all('.node, .edgeLabel').map((element) => [element.getAttribute('data-id'), textOf(element)]));
const edges = all('.edge').map((edge) => {
  const id = edge.getAttribute('data-id');
  const [, from, to] = id.split('_');
  return [from, id, to].map((part) => labels.get(part) ?? '');
});
console.log(JSON.stringify({ nodes: all('.node').map(textOf), edges, groups: all('.cluster-label').map(textOf) }));
