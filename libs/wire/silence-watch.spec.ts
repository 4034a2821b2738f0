import { BYTES_PER_ANSWER, SilenceWatch, type SilenceCheck } from './silence-watch.js';

describe('SilenceWatch', () => {
  const never = () => new Promise<never>(() => undefined);
  const pass = (seconds: number) => jest.advanceTimersByTimeAsync(seconds * 1000);

  async function start(check: SilenceCheck, greet = async () => undefined) {
    const socket = { bytesRead: 0, greet };
    const onSilence = jest.fn(() => watch.stop());
    const watch: SilenceWatch = new SilenceWatch(socket, check, onSilence);
    await pass(1);
    return { socket, watch, onSilence };
  }

  beforeEach(() => void jest.useFakeTimers());
  afterEach(() => void jest.restoreAllMocks().useRealTimers());

  it('sends no ping while anything arrives, and one in a silence', async () => {
    const ping = jest.fn(never);
    const { socket, onSilence } = await start({ ping });
    for (let round = 0; round < 20; round++, socket.bytesRead++) await pass(4);
    expect(ping).not.toHaveBeenCalled();

    await pass(16);
    expect([ping.mock.calls.length, onSilence.mock.calls, jest.getTimerCount()]).toEqual([1, [[15_000]], 0]);
  });

  it.each<[string, SilenceCheck]>([
    ['has announced an alarm', { ping: never, isExcused: () => true }],
    ['is found to have an alarm', { ping: never, hasAlarm: async () => true }],
    [`can't be pinged`, { ping: () => undefined }],
  ])('waits for a broker that %s', async (_, check) => {
    const { onSilence } = await start(check);
    await pass(300);
    expect(onSilence).not.toHaveBeenCalled();
  });

  const answering = (count: number) => () => (count-- > 0 ? Promise.resolve() : never());
  const unreachable = () => Promise.reject(new Error('no answer'));

  it.each([
    ['allows time for a large message', 1, undefined, 60_000],
    ['allows none on a link that was dead before it', 0, undefined, 15_000],
    ['allows none once the broker has answered behind it', 2, undefined, 15_000],
    ['allows none if a new socket gets no answer either', 1, unreachable, 15_000],
  ])('%s', async (_, answers, greet, silentMs) => {
    const { watch, onSilence } = await start({ ping: answering(answers), greeting: Buffer.of(1) }, greet);
    watch.allowFor(4 * BYTES_PER_ANSWER);
    await pass(60);
    expect(onSilence.mock.calls).toEqual([[silentMs]]);
  });
});
