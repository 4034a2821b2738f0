import { getEventListeners } from 'node:events';
import { onAbort } from './abort.js';

describe('onAbort', () => {
  it('puts one listener on a signal, however many react to it', () => {
    const controller = new AbortController();
    const reacted: number[] = [];
    for (let index = 0; index < 100; index++) onAbort(controller.signal, () => reacted.push(index));
    expect(getEventListeners(controller.signal, 'abort')).toHaveLength(1);
    controller.abort();
    expect(reacted).toEqual([...Array(100).keys()]);
  });

  it('leaves out a reaction that was removed, and those of other signals', () => {
    const [controller, other] = [new AbortController(), new AbortController()];
    const reacted: string[] = [];
    onAbort(controller.signal, () => reacted.push('removed'))();
    onAbort(controller.signal, () => reacted.push('kept'));
    onAbort(other.signal, () => reacted.push('other'));
    controller.abort();
    expect(reacted).toEqual(['kept']);
  });

  it('leaves out a reaction that an earlier one removes', () => {
    const controller = new AbortController();
    const late = jest.fn();
    onAbort(controller.signal, () => removeLate());
    const removeLate = onAbort(controller.signal, late);
    controller.abort();
    expect(late).not.toHaveBeenCalled();
  });
});
