import { existsSync, readFileSync } from 'node:fs';
import { relative } from 'node:path';

const TOP = 15;

/** Prints the functions with the most self time, as shares of the samples in which the main thread was busy. */
export function printProfile(file) {
  if (!existsSync(file)) return;
  const { nodes } = JSON.parse(readFileSync(file, 'utf8'));
  const hits = new Map();
  let busy = 0;
  for (const { callFrame, hitCount } of nodes) {
    const { functionName, url, lineNumber } = callFrame;
    if (functionName === '(idle)') continue;
    const place = url && `${url.replace(/^.*\/(dist\/esm|node_modules|bench)\//, '')}:${lineNumber + 1}`;
    const label = `${functionName || '(anonymous)'} ${place}`;
    hits.set(label, (hits.get(label) ?? 0) + hitCount);
    busy += hitCount;
  }
  console.log(`Self time over ${busy} busy samples, from ${relative('.', file)}`);
  for (const [label, count] of [...hits].sort((a, b) => b[1] - a[1]).slice(0, TOP)) {
    console.log(`${((count / busy) * 100).toFixed(1).padStart(7)}%  ${label}`);
  }
}
