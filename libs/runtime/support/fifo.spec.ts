import fc from 'fast-check';
import { Fifo } from './fifo.js';

it('a Fifo behaves like an array', () => {
  const step = fc.tuple(fc.constantFrom('push', 'push', 'shift', 'shift', 'prepend', 'extract'), fc.nat(9));
  const property = fc.property(fc.array(step, { size: 'medium' }), (steps) => {
    const fifo = new Fifo<number>();
    let model: number[] = [];
    for (const [action, value] of steps) {
      if (action === 'push') {
        fifo.push(value);
        model.push(value);
      } else if (action === 'prepend') {
        fifo.prepend([value, value + 1]);
        model.unshift(value, value + 1);
      } else if (action === 'extract') {
        expect(fifo.extract((item) => item === value)).toEqual(model.filter((item) => item === value));
        model = model.filter((item) => item !== value);
      } else {
        expect(fifo.shift()).toBe(model.shift());
      }
      expect([fifo.size, fifo.first]).toEqual([model.length, model[0]]);
    }
  });
  fc.assert(property, { seed: 5 });
});

it('a Fifo keeps its order past the points at which it frees its used slots', () => {
  const fifo = new Fifo<number>();
  const taken = [];
  for (let item = 0; item < 2000; item++) {
    fifo.push(item);
    if (item % 3 > 0) taken.push(fifo.shift());
  }
  expect([...taken, ...fifo.toArray()]).toEqual([...Array(2000).keys()]);
});
