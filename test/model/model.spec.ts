/** Draws sequences of steps, faults among them, and checks the guarantees after each sequence. */
import fc from 'fast-check';
import { real } from '../../libs/testing/real-time.js';
import { settings, step, take } from './steps.js';
import { QUEUE, turns, World } from './world.js';

/** `npm run test:model` sets the first. `MODEL_SEED` and `MODEL_PATH` repeat a failure. */
const { MODEL_RUNS = '100', MODEL_SEED = '1', MODEL_PATH } = process.env;

beforeAll(() => {
  jest.useFakeTimers({ doNotFake: ['setImmediate', 'nextTick', 'queueMicrotask'] });
  // The broker follows the apps' time.
  Object.assign(real, { now: () => performance.now(), setTimeout, clearTimeout });
});

const statesOf = ({ replicas }: World) =>
  replicas.map(({ connection }) => Object.values(connection.stats().subscriptions).map(({ state }) => state));

/** Ends every fault, and lets every call succeed. */
async function heal(world: World): Promise<void> {
  const { broker, replicas } = world;
  const isQuiet = () =>
    broker.queueNames.every(
      (name) => name.endsWith('.dead') || broker.queue(name).messages.length + broker.queue(name).unacked === 0,
    ) &&
    broker.queue(QUEUE).consumers === replicas.length &&
    replicas.every(({ connection }) => connection.status === 'ready' && connection.stats().buffer.messages === 0) &&
    statesOf(world).every((states) => states.every((state) => state === 'consuming'));
  broker.unblock();
  world.healed = true;
  for (const call of [...world.running]) world.finish(call, 'ack');
  for (const call of world.abandoned.splice(0)) call.resolve();
  for (const message of world.unsettled.splice(0)) world.settle(message, 'ack');
  await world.pass(200);
  for (const replica of replicas) {
    replica.subscribe();
    replica.tell('resume');
  }
  await world.pass(200);
  for (let second = 0; second < 60 && !isQuiet(); second++) await world.pass(1_000);
}

async function play(given, replicas: number, steps): Promise<void> {
  // For the jitter of the backoffs.
  let state = 1;
  Math.random = () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
  const world = new World(given);
  try {
    await world.start(replicas);
    for (const next of steps) {
      await take(world, next);
      await turns(next[3]);
    }
    await heal(world);

    const { broker, confirmed, handled } = world;
    const dead = `${QUEUE}.dead`;
    const parked = broker.queueNames.includes(dead) ? broker.queue(dead).messages.map(({ payload }) => payload) : [];
    expect({
      violations: world.violations,
      missing: [...confirmed].filter((n) => !handled.has(n) && !parked.includes(n)),
      states: statesOf(world),
      queue: broker.queue(QUEUE),
    }).toEqual({
      violations: [],
      missing: [],
      states: world.replicas.map(() => (given.root.delays ? ['consuming', 'consuming'] : ['consuming'])),
      queue: { messages: [], unacked: 0, consumers: replicas },
    });
  } finally {
    for (const replica of world.replicas) replica.close();
    await world.pass(100);
    jest.clearAllTimers();
  }
}

it(
  'loses nothing, runs no attempt and no key twice, and consumes again once the faults end',
  () =>
    fc.assert(
      fc.asyncProperty(settings, fc.integer({ min: 1, max: 2 }), fc.array(step, { maxLength: 50, size: 'max' }), play),
      {
        numRuns: Number(MODEL_RUNS),
        seed: Number(MODEL_SEED),
        path: MODEL_PATH,
      },
    ),
  30_000 + 500 * Number(MODEL_RUNS),
);

it("doesn't fail a subscribe whose connection is cut just as it becomes ready", () => {
  const options = { ack: 'auto', prefetch: 2, queue: { name: QUEUE, type: 'quorum' }, retry: { delaysMs: [50] } };
  return play({ root: {}, options }, 1, [
    ['publish', 0, 1, 6],
    ['die', 0, 1, 6],
    ['alarm', 0, undefined, 0],
    ['cut', 0, undefined, 6],
  ]);
});
