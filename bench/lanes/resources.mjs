import { clients, only } from '../contenders/index.mjs';
import { bare, emptyQueue, filledQueue, queuePerHandler } from '../fixtures.mjs';
import { againstPeer, atMost } from '../report/targets.mjs';
import { growth, idle, retained } from '../workloads/memory.mjs';
import { boot, handshake } from '../workloads/startup.mjs';

// Last, since the boot lane leaves the broker with hundreds of quorum queues.
export const order = 100;

const memory = { group: 'memory', maxRuns: 1, contenders: clients, seconds: 2 };

export const lanes = [
  {
    ...memory,
    name: 'memory-flat',
    title: '2 million messages, published and handled',
    contenders: only('kit-nest'),
    workload: growth,
    fixture: emptyQueue,
    job: { json: true, persistent: false, warmUp: 50_000, count: 2_000_000 },
    seconds: 120,
    targets: [atMost('growthKiB', 1024)],
  },
  {
    ...memory,
    name: 'memory-idle',
    title: 'An idle connection with one channel',
    workload: idle,
    fixture: bare,
    job: { warmUp: 20, count: 100 },
    targets: [atMost('connectionKiB', 64)],
  },
  {
    ...memory,
    name: 'memory-retained',
    title: 'Keeping one body in a thousand',
    workload: retained,
    fixture: filledQueue,
    job: { count: 30_000 },
    targets: [atMost('keptBodyKiB', 16)],
  },
  {
    name: 'handshake',
    group: 'startup',
    title: 'Connect and open a channel',
    contenders: clients,
    workload: handshake,
    fixture: bare,
    job: { warmUp: 20, count: 200 },
    seconds: 1.2,
  },
  {
    name: 'boot-on-demand',
    group: 'startup',
    title: 'Boot with 200 handlers, side queues on demand',
    contenders: only('kit-nest', 'golevelup'),
    workload: boot,
    fixture: queuePerHandler,
    job: {
      json: true,
      count: 200,
      exchange: 'lean',
      queue: 'lean',
      queuePerHandler: true,
      sideQueues: { declare: 'onDemand' },
    },
    maxRuns: 3,
    seconds: 10,
    targets: [againstPeer('golevelup', 1 / 1.5, 'firstBootMs')],
  },
  {
    name: 'boot',
    group: 'startup',
    title: 'Boot with 200 handlers, a queue each',
    contenders: only('kit-nest'),
    workload: boot,
    fixture: bare,
    job: { json: true, count: 200, exchange: 'boot', queue: 'boot', queuePerHandler: true },
    maxRuns: 1,
    seconds: 60,
  },
];
