import { setImmediate as nextTurn } from 'node:timers/promises';
import { alwaysFails } from '../support/handlers.js';
import { startScene } from './scene.js';

describe("a middleware and its handler's failure", () => {
  async function outcomeWith(consume, handle) {
    const scene = await startScene({ retry: false }, handle, { middleware: [{ consume }] });
    scene.send(1);
    await scene.broker.idle();
    const { handled, parked } = scene.counts();
    return { handled, parked };
  }

  it.each([
    ['returns at once', (_, next) => void next(), alwaysFails],
    ['ends after the handler', (_, next) => (void next(), nextTurn()), async () => alwaysFails()],
  ])('keeps the message if it forgets to await next and %s', async (_, consume, handle) => {
    expect(await outcomeWith(consume, handle)).toEqual({ handled: 0, parked: 1 });
  });

  it.each([
    ['catch()', (_, next) => next().catch(String)],
    ['await', async (_, next) => void (await Promise.allSettled([(async () => await next())()]))],
  ])('acks the message if it catches the error with %s', async (_, consume) => {
    expect(await outcomeWith(consume, alwaysFails)).toEqual({ handled: 1, parked: 0 });
  });
});
