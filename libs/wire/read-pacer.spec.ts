import { ReadPacer } from './read-pacer.js';

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

/**
 * Simulates a second in steps of 0.05 ms. `due` says how many messages the peer has written by a time, given how many
 * were read; each is read in a turn of its own unless the socket is paused.
 */
function simulate(due: (nowMs: number, read: number) => number, bytesEach = 300) {
  let paused = false;
  const totals = { read: 0, turns: 0, pausedMs: 0 };
  const pacer = new ReadPacer({ pause: () => (paused = true), resume: () => (paused = false) });
  for (let step = 1; step <= 20_000; step++) {
    jest.advanceTimersByTime(0.05);
    const waiting = due(step / 20, totals.read) - totals.read;
    if (paused) totals.pausedMs += 0.05;
    if (paused || waiting === 0) continue;
    totals.read += pacer.messages = waiting;
    totals.turns++;
    pacer.bytes = waiting * bytesEach;
    pacer.endTurn();
  }
  pacer.stop();
  return totals;
}

it('reads a backlog about once a millisecond, and keeps up with it', () => {
  const { read, turns } = simulate((nowMs) => Math.floor(nowMs * 20));
  expect(read).toBeGreaterThan(19_950);
  expect(turns).toBeLessThan(1_200);
});

it('never pauses for a trickle, or for large messages', () => {
  expect(simulate((nowMs) => Math.floor(nowMs * 5)).pausedMs).toBe(0);
  expect(simulate((nowMs) => Math.floor(nowMs * 20), 64 * 1024).pausedMs).toBe(0);
});

it('all but stops pausing for a peer that sends only once its last message was read', () => {
  expect(simulate((_, read) => read + 1).pausedMs).toBeLessThan(15);
});

it('leaves no timer when it is stopped during a nap', () => {
  const pause = jest.fn();
  const pacer = new ReadPacer({ pause, resume() {} });
  pacer.messages = 10;
  pacer.endTurn();
  pacer.stop();
  expect([pause.mock.calls.length, jest.getTimerCount()]).toEqual([1, 0]);
});
