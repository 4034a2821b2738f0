import { Log } from './log.js';

describe('Log', () => {
  const sink = { log: jest.fn(), warn: jest.fn(), error: jest.fn() };
  beforeEach(() => jest.useFakeTimers().clearAllMocks());
  afterEach(() => jest.useRealTimers());

  it('writes ten lines on a topic in a window, and then says how many it left out', () => {
    const log = new Log(sink);
    for (let count = 0; count < 25; count++) log.info('noise', 'again');
    log.info('news', 'once');
    expect(sink.log).toHaveBeenCalledTimes(11);
    jest.advanceTimersByTime(10_000);
    expect(sink.warn.mock.calls).toEqual([['Left out 15 more lines on noise']]);
    log.info('noise', 'again');
    expect(sink.log).toHaveBeenCalledTimes(12);
  });

  it("keeps a message's text from forging a line or steering a terminal", () => {
    new Log(sink).error('topic', 'a\nb\u001b[2J', { stack: 'Error: a\nforged\n    at run (file.ts:1:1)' });
    expect(sink.error.mock.calls).toEqual([['a\\nb\\u001b[2J', '    at run (file.ts:1:1)']]);
  });
});
