import { getEventListeners } from 'node:events';
import { within } from './promises.js';

describe('within', () => {
  const silence = new Promise(() => undefined);
  const late = () => new Error('late');

  it("gives the work's outcome, or the error at the deadline", async () => {
    expect(await within(Promise.resolve(1), 600_000, undefined, late)).toBe(1);
    await expect(within(Promise.reject(new Error('own')), 600_000, undefined, late)).rejects.toThrow('own');
    await expect(within(silence, 1, undefined, late)).rejects.toThrow('late');
  });

  it('ends every wait at an abort, with one listener between them, since Node warns of more than ten', async () => {
    const controller = new AbortController();
    const wait = () => within(silence, 600_000, controller.signal, late).catch(({ message }: Error) => message);
    const waits = Array.from({ length: 11 }, wait);
    const listeners = getEventListeners(controller.signal, 'abort').length;
    controller.abort();
    expect(await Promise.all([...waits, wait()])).toEqual(Array(12).fill('late'));
    expect(listeners).toBe(1);
  });
});
