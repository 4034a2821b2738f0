/** A rolling deploy and its rollback: a release and today's build, as two processes on the same queues. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after } from 'node:test';
import { equal, filled, has } from '../support/expect.js';
import { scenario, type Scene } from '../support/scene.js';
import { startReplica, type Remote } from './remote.js';
import type { Names, Settings } from './replica.js';

const release = startReplica(process.env.COMPAT_RELEASE!);
const today = startReplica(process.env.COMPAT_TODAY!);
after(() => [release, today].forEach((replica) => replica.close()));

interface Deploy {
  names: Names;
  first: Remote;
  second: Remote;
}

/** Plays `body` in both directions. `first` has declared the topology, and `second` has booted on it. */
function bothWays(
  title: string,
  body: (deploy: Deploy) => Promise<void>,
  sideQueues: Settings['sideQueues'] = 'quorum',
) {
  for (const [direction, first, second] of [
    ['upgrade', release, today],
    ['rollback', today, release],
  ] as const) {
    scenario(`${direction}: ${title}`, async (scene) => {
      const names = namesIn(scene);
      for (const replica of [first, second]) scene.closing({ close: () => replica.call('stop') });
      await first.call('start', { names, sideQueues, mode: 'declare' });
      // Checking fails if something is missing, and declaring if something differs.
      await second.call('start', { names, sideQueues, mode: 'check' });
      await second.call('stop');
      await second.call('start', { names, sideQueues, mode: 'declare' });
      await body({ names, first, second });
    });
  }
}

function namesIn(scene: Scene): Names {
  const [exchange, orders, quotes, transport, archive, stream] = Array.from({ length: 6 }, () => scene.name());
  return { exchange, orders, quotes, transport, archive, stream };
}

async function retriesAndParking({ names, first, second }: Deploy) {
  const order = { id: 7 };
  for (const worker of ['orders', 'transport'] as const) {
    const isEvent = worker === 'transport';
    const origin = isEvent
      ? { exchange: '', routingKey: names.transport }
      : { exchange: names.exchange, routingKey: 'order.eu', headers: { shop: 7 } };
    const message = { ...origin, payload: order };
    const began = Math.floor(Date.now() / 1_000) * 1_000;

    await second.call('send', worker, order);
    has(await first.call('handleOne', worker, 'first failure'), { ...message, attempt: 1 });
    has(await second.call('handleOne', worker, 'second failure'), { ...message, attempt: 2 });
    has(await first.call('handleOne', worker, 'last failure'), { ...message, attempt: 3 });

    const letters = await filled(1, () => second.call('parked', worker));
    const payload = isEvent ? { pattern: 'order.eu', data: order } : order;
    has(letters, [{ ...origin, payload, attempts: 3, reason: 'failed', error: 'last failure', handler: worker }]);
    assert.match(letters[0].stack!, /last failure/);
    assert.ok(letters[0].failedAt!.getTime() >= began);

    equal(await second.call('replay', worker), 1);
    has(await first.call('handleOne', worker), { ...message, attempt: 1 });
    equal(await first.call('parked', worker), []);
  }
}

bothWays('retries, parked messages and replays cross', retriesAndParking);
bothWays('they cross on classic side queues too', retriesAndParking, 'classic');

bothWays('requests are answered', async ({ first, second }) => {
  await first.call('resume', 'quotes');
  equal(await second.call('request', 3), { replies: [3] });
  equal(await second.call('request', 0), { replies: [undefined] });
  equal(await second.call('requestStream', 3), { replies: [1, 2, 3] });
  const refusal = { error: { code: 'RPC_REMOTE', remote: { statusCode: 404, message: 'no such quote' } } };
  has(await second.call('request', -1), refusal);
  has(await second.call('requestStream', -1), refusal);

  await first.call('resume', 'transport');
  equal(await second.call('requestByTransport', 3), { replies: [1, 2, 3] });
  equal(await second.call('requestByTransport', -1), { error: { reason: 'negative' } });
});

for (const [place, file] of [
  [`a user's store`, join(__dirname, 'offset')],
  ['the broker', undefined],
] as const) {
  bothWays(`a reader goes on from the offset in ${place}`, async ({ first, second }) => {
    equal(await first.call('appendAndRead', ['a', 'b'], file), ['a', 'b']);
    equal(await second.call('appendAndRead', ['c', 'd'], file), ['c', 'd']);
    equal(await first.call('appendAndRead', ['e'], file), ['e']);
  });
}
