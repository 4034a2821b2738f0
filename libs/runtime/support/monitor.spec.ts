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

  it.each([
    ['comes back', true],
    ['stays away', false],
  ])('acts on a state that has passed and %s only once it holds, or at the first deadline', async (_, comesBack) => {
    const monitor = new Monitor();
    let open = false;
    const act = jest.fn(() => open);
    const acting = monitor.when(() => open, 100, act);
    await jest.advanceTimersByTimeAsync(60);
    open = true;
    monitor.notify();
    open = false;
    await jest.advanceTimersByTimeAsync(39);
    expect(act).not.toHaveBeenCalled();

    open = comesBack;
    monitor.notify();
    await jest.advanceTimersByTimeAsync(1);
    expect(act).toHaveBeenCalledTimes(1);
    expect(await acting).toBe(comesBack);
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
