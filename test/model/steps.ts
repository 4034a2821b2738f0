/** What the model test draws: the handler's options, and the steps. A new feature adds its own to both. */
import fc from 'fast-check';
import { QUEUE, Replica, turns, type World } from './world.js';

const orderBy = ({ headers }) => headers.key;

export const settings = fc
  .record({
    type: fc.constantFrom('classic', 'quorum'),
    mode: fc.constantFrom('plain', 'orderBy', 'batch'),
    ack: fc.constantFrom('auto', 'manual'),
    inPlace: fc.boolean(),
    prefetch: fc.integer({ min: 2, max: 5 }),
    concurrency: fc.constantFrom(undefined, 1, 2),
    maxRedeliveries: fc.constantFrom(undefined, 2),
    deliveryLimit: fc.constantFrom(undefined, 10),
    timeoutMs: fc.constantFrom(undefined, undefined, 400),
    rateLimit: fc.constantFrom(undefined, undefined, { max: 3, perMs: 200 }),
    breaker: fc.constantFrom(undefined, undefined, { failures: 2, openMs: 300 }),
    declare: fc.constantFrom('atBoot', 'onDemand'),
    delays: fc.constantFrom(undefined, { name: 'later', maxMs: 2_000 }),
  })
  // That is refused at boot.
  .filter(
    ({ breaker, type, mode, concurrency }) =>
      !breaker || type === 'classic' || (mode !== 'orderBy' && concurrency !== 1),
  )
  .map(({ type, mode, inPlace, deliveryLimit, declare, delays, ...same }) => ({
    root: { delays, sideQueues: { declare } },
    retriesInPlace: inPlace,
    options: {
      ...same,
      queue: { name: QUEUE, type, arguments: type === 'quorum' ? { 'x-delivery-limit': deliveryLimit } : {} },
      retry: { delaysMs: [50, 300], inPlace },
      ...(mode === 'orderBy' && { orderBy }),
      ...(mode === 'batch' && { batch: { size: 2, waitMs: 50 } }),
    },
  }));

const outcome = fc.constantFrom('ack', 'ack', 'retry', 'retry', 'park', 'retryAfter', 'pause');
const pick = (list: unknown[], index: number) => list[index % list.length];

/** `which` chooses among whatever the step can apply to. */
type Run = (world: World, replica: Replica, which: number, detail) => unknown;

async function restart(world: World, replica: Replica): Promise<void> {
  const next = await Replica.boot(world);
  world.replicas.splice(world.replicas.indexOf(replica), 1, next);
  next.subscribe();
}

const STEPS: Record<string, [weight: number, run: Run, detail?: fc.Arbitrary<unknown>]> = {
  publish: [
    6,
    (world, replica, which, count) => [...Array(count)].forEach((_, n) => world.publish(replica, (which + n) % 2)),
    fc.integer({ min: 1, max: 4 }),
  ],
  publishLater: [
    2,
    (world, replica, which, delayMs) => world.settings.root.delays && world.publish(replica, which % 2, delayMs),
    fc.constantFrom(30, 250, 400, 1_300),
  ],
  finish: [8, (world, _, which, how) => world.running.length && world.finish(pick(world.running, which), how), outcome],
  finishUnsettled: [
    2,
    (world, _, which) => world.running.length && world.finish(pick(world.running, which), 'ack', true),
  ],
  settleLate: [
    2,
    (world, _, which, how) =>
      world.unsettled.length && world.settle(world.unsettled.splice(which % world.unsettled.length, 1)[0], how),
    outcome,
  ],
  wait: [4, (world, _, __, ms) => world.pass(ms), fc.constantFrom(10, 60, 350, 1_100)],
  subscribe: [2, (_, replica) => replica.subscribe()],
  cancel: [1, (_, replica) => replica.tell('cancel')],
  pause: [1, (_, replica) => replica.tell('pause')],
  resume: [2, (_, replica) => replica.tell('resume')],
  cut: [
    1,
    (world) => {
      world.channelsLost();
      world.broker.disconnect();
    },
  ],
  alarm: [1, (world) => world.broker.block()],
  endAlarm: [1, (world) => world.broker.unblock()],
  die: [
    1,
    async (world, replica, _, times) => {
      for (let victim = replica, death = 0; death < times; death++) {
        const place = world.replicas.indexOf(victim);
        world.channelsLost();
        victim.process.die();
        world.forget(victim);
        victim.close();
        await restart(world, victim);
        await turns(3 * (death % 5));
        victim = world.replicas[place];
      }
    },
    fc.constantFrom(1, 1, 3, 12),
  ],
  drain: [
    1,
    async (world, replica, _, finishes) => {
      world.handedBack();
      replica.close();
      await world.pass(1);
      // Otherwise the deadline passes, which closes the channel under the handlers.
      if (finishes)
        for (const call of world.running.filter((one) => one.replica === replica)) world.finish(call, 'ack');
      await world.pass(100);
      if (replica.connection.status !== 'closed') world.channelsLost();
      await world.pass(1_500);
      world.forget(replica);
      await restart(world, replica);
    },
    fc.boolean(),
  ],
};

export const step = fc.oneof(
  ...Object.entries(STEPS).map(([name, [weight, , detail = fc.constant(undefined)]]) => ({
    weight,
    arbitrary: fc.tuple(fc.constant(name), fc.nat(11), detail, fc.constantFrom(6, 6, 1, 0)),
  })),
);

export function take(world: World, [name, which, detail]): unknown {
  return STEPS[name][1](world, pick(world.replicas, which) as Replica, which, detail);
}
