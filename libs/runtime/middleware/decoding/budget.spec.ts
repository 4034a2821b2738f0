import fc from 'fast-check';
import { Budget, Claim } from './budget.js';

const [billing, mail] = [{}, {}];

it('stays within its bound but for one claim of each depth, and serves each depth in order', async () => {
  const steps = fc.array(fc.record({ bytes: fc.integer({ min: 1, max: 150 }), depth: fc.nat(2), ends: fc.nat(8) }));
  const property = fc.asyncProperty(steps, async (calls) => {
    const budget = new Budget(100);
    const open: Claim[] = [];
    for (const { bytes, depth, ends } of calls) {
      const claim = new Claim(billing, depth);
      open.push(claim);
      if (!budget.tryTake(claim, bytes)) void budget.wait(claim, bytes);
      for (const ended of open.splice(ends, 1)) budget.release(ended);

      const lines = [0, 1, 2].map((wanted) => open.filter((one) => one.depth === wanted));
      for (const line of lines) expect(line.map((one) => (one.bytes > 0 ? 'r' : 'w')).join('')).toMatch(/^(r+w*)?$/);
      const beyondFirst = lines.flatMap((line) => line.slice(1)).reduce((sum, one) => sum + one.bytes, 0);
      expect(beyondFirst).toBeLessThanOrEqual(100);
    }
    for (const claim of open) budget.release(claim);
    expect([50, 50].map((bytes) => budget.tryTake(new Claim(billing, 0), bytes))).toEqual([true, true]);
  });
  await fc.assert(property, { seed: 1 });
});

it("lets another handler past a call that hangs, if the heap has room, but not the call's own handler", async () => {
  const budget = new Budget(100, 10);
  const [hanging, same, huge, other] = [billing, billing, {}, mail].map((owner) => new Claim(owner, 0));
  budget.tryTake(hanging, 100);
  const refused = Promise.all([budget.wait(same, 1), budget.wait(huge, 2 ** 40)]);

  expect(await budget.wait(other, 100)).toBe(true);
  for (const claim of [same, huge]) budget.release(claim);
  expect(await refused).toEqual([false, false]);
});
