import { Monitor } from './monitor.js';

describe('Monitor', () => {
  beforeEach(() => jest.useFakeTimers());
  afterEach(() => jest.useRealTimers());

  it('needs no timer for a condition that holds already', async () => {
    const waiting = new Monitor().until(() => true, 100);
    expect(jest.getTimerCount()).toBe(0);
    expect(await waiting).toBe(true);
  });

  it('wakes only the waiters whose condition holds, and clears their timers', async () => {
    const monitor = new Monitor();
    let level = 0;
    const [low, high] = [1, 2].map((wanted) => monitor.until(() => level >= wanted, 100));
    level = 1;
    monitor.notify();
    expect(jest.getTimerCount()).toBe(1);
    jest.advanceTimersByTime(100);
    expect([await low, await high]).toEqual([true, false]);
  });

  it('catches a state that has passed by the time the waiter runs', async () => {
    const monitor = new Monitor();
    let open = false;
    const waiting = monitor.until(() => open);
    open = true;
    monitor.notify();
    open = false;
    expect(await waiting).toBe(true);
  });

  it('forgets a waiter whose time is up, even if it was up from the start', async () => {
    const monitor = new Monitor();
    const holds = jest.fn(() => false);
    const waiting = monitor.until(holds, -5);
    jest.advanceTimersByTime(0);
    expect(await waiting).toBe(false);
    holds.mockClear();
    monitor.notify();
    expect(holds).not.toHaveBeenCalled();
  });

  it('lets waiters see what observers derive from the same change', async () => {
    const monitor = new Monitor();
    let derived = false;
    const waiting = monitor.until(() => derived, 100);
    monitor.observe(() => (derived = true));
    monitor.notify();
    jest.advanceTimersByTime(100);
    expect(await waiting).toBe(true);
  });

  it('calls an observer until it is removed', () => {
    const monitor = new Monitor();
    const observer = jest.fn();
    const remove = monitor.observe(observer);
    monitor.notify();
    monitor.notify();
    remove();
    monitor.notify();
    expect(observer).toHaveBeenCalledTimes(2);
  });
});
