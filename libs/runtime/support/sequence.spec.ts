import { Sequence } from './sequence.js';

describe('Sequence', () => {
  it('runs a step at once unless an earlier one is under way', async () => {
    const ran = [];
    const sequence = new Sequence((error) => ran.push(error));
    sequence.add(() => ran.push(1));
    sequence.add(() => Promise.resolve().then(() => ran.push(2)));
    sequence.add(() => ran.push(3));
    expect(ran).toEqual([1]);
    await sequence.finished;
    expect(ran).toEqual([1, 2, 3]);
  });

  it('ends at the first failure', async () => {
    const [onError, later] = [jest.fn(), jest.fn()];
    const sequence = new Sequence(onError);
    sequence.add(() => Promise.reject('first'));
    sequence.add(later);
    await sequence.finished;
    sequence.add(later);
    expect(onError.mock.calls).toEqual([['first']]);
    expect(later).not.toHaveBeenCalled();
  });

  it('fails once too many steps wait', async () => {
    const onError = jest.fn();
    const sequence = new Sequence(onError);
    for (let step = 0; step < 20_000; step++) sequence.add(() => Promise.resolve());
    await sequence.finished;
    expect(onError.mock.calls).toEqual([[expect.objectContaining({ code: 'BUFFER_FULL' })]]);
  });
});
