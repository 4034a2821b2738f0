import fc from 'fast-check';
import { Scheduler } from './scheduler.js';

describe('Scheduler', () => {
  it('keeps each key in order and alone, stays within its concurrency, and leaves no slot idle', () => {
    const step = fc.oneof(
      { weight: 6, arbitrary: fc.record({ key: fc.constantFrom(undefined, 'a', 'b', 'c'), instant: fc.boolean() }) },
      { weight: 3, arbitrary: fc.nat() },
      { weight: 1, arbitrary: fc.constant('withdraw') },
    );
    const property = fc.property(
      fc.integer({ min: 1, max: 4 }),
      fc.array(step, { size: 'medium' }),
      (concurrency, steps) => {
        const waiting = new Set<any>();
        const running = new Set<any>();
        const mayStart = (task) =>
          running.size < concurrency &&
          (task.key === undefined || [...running, ...waiting].find(({ key }) => key === task.key) === task);
        const finish = (task) => running.delete(task) && scheduler.done(task);
        const scheduler = new Scheduler<any>(concurrency, (task) => {
          expect(mayStart(task) && waiting.delete(task)).toBe(true);
          running.add(task);
          if (task.instant) finish(task);
        });

        for (const next of steps) {
          if (typeof next === 'number') {
            finish([...running][next % running.size]);
          } else if (typeof next === 'string') {
            for (const task of scheduler.withdraw()) expect(waiting.delete(task)).toBe(true);
            expect(waiting.size).toBe(0);
          } else {
            const task = { ...next };
            waiting.add(task);
            scheduler.add(task);
          }
          expect([...waiting].filter(mayStart)).toEqual([]);
        }
      },
    );
    fc.assert(property, { seed: 3, numRuns: 300 });
  });

  it('runs a long line of synchronous tasks in order, without recursion', () => {
    const started: number[] = [];
    const scheduler = new Scheduler<{ key: undefined; id: number }>(1, (task) => {
      started.push(task.id);
      if (task.id > 0) scheduler.done(task);
    });
    const tasks = Array.from({ length: 50_000 }, (_, id) => ({ key: undefined, id }));
    for (const task of tasks) scheduler.add(task);
    scheduler.done(tasks[0]);
    expect(started.join()).toBe(tasks.map(({ id }) => id).join());
  });
});
