import fc from 'fast-check';
import { Deadlines, Expiring } from './deadlines.js';

class Entry extends Expiring {
  readonly expiredAt: number[] = [];

  constructor(private readonly react = () => undefined as void) {
    super();
  }

  expire(): void {
    this.expiredAt.push(performance.now());
    this.react();
  }
}

describe('Deadlines', () => {
  beforeEach(() => jest.useFakeTimers());
  afterEach(() => jest.useRealTimers());

  it('expires each entry exactly when a timer of its own would have', () => {
    const step = fc.record({
      waitMs: fc.nat(10),
      index: fc.nat(29),
      durationMs: fc.option(fc.integer({ min: 1, max: 60 })),
    });
    fc.assert(
      fc.property(fc.array(step, { maxLength: 200, size: 'max' }), (steps) => {
        const deadlines = new Deadlines();
        const entries = Array.from({ length: 30 }, () => new Entry());
        const expected = entries.map((): number[] => []);
        const timers: NodeJS.Timeout[] = [];
        for (const { waitMs, index, durationMs } of steps) {
          jest.advanceTimersByTime(waitMs);
          clearTimeout(timers[index]);
          if (durationMs === null) {
            deadlines.clear(entries[index]);
          } else {
            deadlines.set(entries[index], durationMs);
            timers[index] = setTimeout(() => expected[index].push(performance.now()), durationMs);
          }
        }
        jest.runAllTimers();
        expect(entries.map((entry) => entry.expiredAt)).toEqual(expected);
      }),
    );
  });

  it('needs one timer for any number of entries with one duration', () => {
    const deadlines = new Deadlines();
    for (let left = 1_000; left > 0; left--) deadlines.set(new Entry(), 100);
    expect(jest.getTimerCount()).toBe(1);
  });

  it('bounds its idle timers when every entry has a duration of its own', () => {
    const deadlines = new Deadlines();
    for (let durationMs = 1; durationMs <= 1_000; durationMs++) {
      const entry = new Entry();
      deadlines.set(entry, durationMs);
      deadlines.clear(entry);
    }
    expect(jest.getTimerCount()).toBeLessThanOrEqual(16);
  });

  it('gives an entry that is set during an expiry its full time', () => {
    const deadlines = new Deadlines();
    const second = new Entry();
    deadlines.set(new Entry(() => deadlines.set(second, 100)), 100);
    jest.runAllTimers();
    expect(second.expiredAt).toEqual([200]);
  });

  it('expires everything on demand, and leaves no timer', () => {
    const deadlines = new Deadlines();
    const [soon, late, cleared] = [10, 60_000, 500].map((durationMs) => {
      const entry = new Entry();
      deadlines.set(entry, durationMs);
      return entry;
    });
    deadlines.clear(cleared);
    deadlines.expireAll();
    expect([soon, late, cleared].map((entry) => entry.expiredAt)).toEqual([[0], [0], []]);
    expect(jest.getTimerCount()).toBe(0);
  });
});
