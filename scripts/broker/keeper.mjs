/**
 * Cleans up after a `Sandbox`. It reads "+pid" and "-pid" lines until its input closes, which happens however the
 * owner ends, SIGKILL included. Then it kills the process groups still listed and removes the folder.
 */
import { rm } from 'node:fs/promises';
import { createInterface } from 'node:readline';

const folder = process.argv[2];
const groups = new Set();

for await (const line of createInterface({ input: process.stdin })) {
  const pid = Number(line.slice(1));
  if (line.startsWith('+')) groups.add(pid);
  else groups.delete(pid);
}

for (const pid of groups) {
  try {
    process.kill(-pid, 'SIGKILL');
  } catch {
    // It has ended by itself.
  }
}
await rm(folder, { recursive: true, force: true, maxRetries: 10 });
