import { Heartbeat } from './heartbeat.js';

describe('Heartbeat', () => {
  const events = { onBeatDue: jest.fn(), onSilence: jest.fn() };
  let heartbeat: Heartbeat;

  beforeEach(() => {
    jest.useFakeTimers().clearAllMocks();
    heartbeat = new Heartbeat(1000, events);
  });
  afterEach(() => jest.restoreAllMocks().useRealTimers());

  it('beats twice an interval, and is content with any data within two', () => {
    for (let round = 0; round < 5; round++) {
      jest.advanceTimersByTime(2000);
      heartbeat.heard = true;
    }
    expect(events.onBeatDue).toHaveBeenCalledTimes(20);
    expect(events.onSilence).not.toHaveBeenCalled();
    expect(heartbeat.recentStallMs()).toBeUndefined();
  });

  it('gives up after two silent intervals', () => {
    jest.advanceTimersByTime(2500);
    expect(events.onSilence.mock.calls).toEqual([[2000]]);
  });

  it('does not blame the peer for a stall of our own, and remembers the stall for a while', () => {
    const now = performance.now.bind(performance);
    jest.spyOn(performance, 'now').mockImplementation(() => now() + 10_000);
    jest.advanceTimersByTime(500);
    expect(events.onSilence).not.toHaveBeenCalled();
    expect(heartbeat.recentStallMs()).toBe(10_000);

    jest.advanceTimersByTime(2500);
    expect(heartbeat.recentStallMs()).toBeUndefined();
  });

  it('leaves no timer once stopped', () => {
    heartbeat.stop();
    expect(jest.getTimerCount()).toBe(0);
  });
});
