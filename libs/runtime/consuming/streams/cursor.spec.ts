import fc from 'fast-check';
import { Cursor } from './cursor.js';

it('a Cursor stays just before the oldest unfinished message, in whatever order they finish', () => {
  const step = fc.oneof({ arbitrary: fc.constant('begin'), weight: 5 }, { arbitrary: fc.nat(20), weight: 4 });
  const property = fc.property(fc.array(step, { maxLength: 300, size: 'max' }), (steps) => {
    const cursor = new Cursor();
    cursor.restart(-1n);
    const unfinished = [];
    let next = 0n;
    for (const step of steps) {
      if (step === 'begin') {
        unfinished.push({ offset: next++ });
        cursor.begin(unfinished.at(-1));
      } else if (unfinished.length > 0) {
        cursor.finish(unfinished.splice(step % unfinished.length, 1)[0]);
      }
      expect([cursor.done, cursor.isQuiet]).toEqual([(unfinished[0]?.offset ?? next) - 1n, unfinished.length === 0]);
    }
  });
  fc.assert(property, { seed: 5, numRuns: 30 });
});
