import { Backoff } from './backoff.js';

/** Fails `times` times, sitting out each wait. */
function fail(backoff: Backoff, times: number, refused = false): number[] {
  return Array.from({ length: times }, () => {
    const waitMs = backoff.nextMs(refused);
    jest.advanceTimersByTime(waitMs);
    return waitMs;
  });
}

describe('Backoff', () => {
  beforeEach(() => jest.useFakeTimers());
  afterEach(() => jest.useRealTimers());

  it('tries again at once, then waits longer each time, with jitter', () => {
    const waits = fail(new Backoff(), 50);
    expect(waits[0]).toBe(0);
    expect(waits.slice(0, 6)).toEqual(waits.slice(0, 6).toSorted((a, b) => a - b));
    expect(new Set(waits).size).toBe(50);
  });

  it('waits at most 0.5 s for 30 s, then at most 5 s, however long it goes on', () => {
    const backoff = new Backoff();
    while (performance.now() < 30_000) expect(fail(backoff, 1)[0]).toBeLessThan(500);
    const late = fail(backoff, 2_000);
    expect(Math.min(...late)).toBeGreaterThan(500);
    expect(Math.max(...late)).toBeLessThan(5_000);
  });

  it('is in no hurry after a refusal', () => {
    expect(fail(new Backoff(), 10, true).at(-1)).toBeGreaterThan(500);
  });

  it('follows its policy', () => {
    const backoff = new Backoff({ fastDelayMs: 10, fastPeriodMs: 1_000, maxDelayMs: 50 });
    expect(Math.max(...fail(backoff, 50))).toBeLessThan(10);
    jest.advanceTimersByTime(1_000);
    expect(backoff.nextMs()).toBeGreaterThan(10);
    expect(backoff.nextMs()).toBeLessThan(50);
  });

  it('starts afresh after a success that has lasted', () => {
    const backoff = new Backoff();
    fail(backoff, 200);
    backoff.succeeded();
    jest.advanceTimersByTime(1_000);
    expect(backoff.nextMs()).toBe(0);
    expect(Math.max(...fail(backoff, 20))).toBeLessThan(500);
  });

  it('neither spins nor uses up half a second when successes keep ending at once', () => {
    const backoff = new Backoff();
    fail(backoff, 200);
    for (let round = 0; round < 200; round++) {
      backoff.succeeded();
      const [waitMs] = fail(backoff, 1);
      expect(waitMs).toBeGreaterThanOrEqual(50);
      expect(waitMs).toBeLessThanOrEqual(100);
    }
  });
});
