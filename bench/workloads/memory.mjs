import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../scripts/broker/wait.mjs';
import { checkerOf } from '../messages.mjs';
import { consumeBacklog, keepInFlight } from './traffic.mjs';

const ROUND = 10_000;

/** Heap and buffers after garbage collection. Buffers are freed in the background, hence the pauses. */
export async function usedKiB() {
  for (let pass = 0; pass < 3; pass++) {
    globalThis.gc();
    await sleep(20);
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return (heapUsed + arrayBuffers) / 1024;
}

export async function growth(open, job) {
  const check = checkerOf(job);
  let sent = 0;
  let received = 0;
  const contender = await open(job, (payload) => {
    check(payload);
    received++;
  });
  const pass = async (total) => {
    for (let left = total; left > 0; left -= ROUND) {
      const count = Math.min(left, ROUND);
      await keepInFlight({ ...job, count }, contender.confirm);
      sent += count;
      await waitFor(() => received === sent, 'every message to be handled', 60_000, 5);
    }
    return usedKiB();
  };
  const before = await pass(job.warmUp);
  const after = await pass(job.count);
  await contender.close();
  return { growthKiB: after - before };
}

export async function idle(open, job) {
  const connections = [];
  const add = async (count) => {
    for (let added = 0; added < count; added++) connections.push(await open(job));
    return usedKiB();
  };
  const before = await add(job.warmUp);
  const after = await add(job.count);
  await Promise.all(connections.map((connection) => connection.close()));
  return { connectionKiB: (after - before) / job.count };
}

/** The size of the distinct buffers behind the kept bodies: what they keep from being collected. */
export async function retained(open, job) {
  const kept = [];
  await consumeBacklog(open, job, (received, body) => {
    if (received % 1000 === 0) kept.push(body);
  });
  const pinned = [...new Set(kept.map((body) => body.buffer))];
  return { keptBodyKiB: pinned.reduce((sum, buffer) => sum + buffer.byteLength, 0) / 1024 / kept.length };
}
