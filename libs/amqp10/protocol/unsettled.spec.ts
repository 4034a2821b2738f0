import fc from 'fast-check';
import { Unsettled } from './unsettled.js';

it('finds what a range holds and keeps the order sent, across gaps and the wrap of the ids', () => {
  const start = fc.constantFrom(0, 2 ** 31 - 20, 2 ** 32 - 20);
  const gaps = fc.array(fc.integer({ min: 1, max: 3 }), { maxLength: 40 });
  const ranges = fc.array(fc.tuple(fc.integer({ min: -9, max: 90 }), fc.oneof(fc.nat(12), fc.constant(2 ** 31))));
  fc.assert(
    fc.property(start, gaps, ranges, (start, gaps, ranges) => {
      const unsettled = new Unsettled();
      let id = start;
      let left = gaps.map((gap) => (id = (id + gap) >>> 0));
      for (const id of left) unsettled.add(id, { id } as any);

      for (const [offset, span] of ranges) {
        const first = (start + offset) >>> 0;
        const inRange = (id: number) => (id - first) >>> 0 <= span;
        const taken: unknown[] = [];
        unsettled.forEachIn(first, (first + span) >>> 0, (id) => taken.push(unsettled.take(id)));
        expect(taken).toEqual(left.filter(inRange).map((id) => ({ id })));
        left = left.filter((id) => !inRange(id));
      }

      expect([unsettled.takeAll(), unsettled.size]).toEqual([left.map((id) => ({ id })), 0]);
    }),
  );
});
