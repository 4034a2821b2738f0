import fc from 'fast-check';
import { SequenceMap } from './sequence-map.js';

it.each([0, 2 ** 31 - 50, 2 ** 32 - 50, 2 ** 45])('acts as a Map does, for keys that count up from %i', (start) => {
  const step = fc.oneof(fc.record({ gap: fc.integer({ min: 1, max: 9 }) }), fc.record({ back: fc.nat(60) }));
  const property = fc.property(fc.array(step, { maxLength: 300, size: 'max' }), (steps) => {
    const [actual, expected] = [new SequenceMap<object>(), new Map<number, object>()];
    let last = start;
    for (const next of steps) {
      if ('gap' in next) {
        last += next.gap;
        expected.set(last, next);
        actual.add(last, next);
      } else {
        expect(actual.take(last - next.back)).toBe(expected.get(last - next.back));
        expected.delete(last - next.back);
      }
    }
    const keys = Array.from({ length: last - start + 2 }, (_, index) => start + index);
    expect([actual.size, keys.filter((key) => actual.get(key) !== expected.get(key))]).toEqual([expected.size, []]);
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
