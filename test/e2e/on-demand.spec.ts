import { describeBroker, retryDelays, uniqueName } from '../support/broker.js';
import { alwaysFails, range, startJobs } from '../support/handlers.js';
import { useWitness } from '../support/witness.js';

describeBroker('side queues on demand', () => {
  const witness = useWitness();
  const root = { sideQueues: { declare: 'onDemand' } } as const;
  const retry = { delaysMs: retryDelays(10, 20) };
  const existing = (queue: string) =>
    Promise.all(['retry.10', 'retry.20', 'dead'].map((suffix) => witness.exists(`${queue}.${suffix}`)));

  it('are each declared at their first use, also by many failures at once', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs(
      { queue, retry },
      (failures, { attempt }) => attempt > failures || alwaysFails(),
      root,
    );
    await witness.send('', queue, [0]);
    await jobs.reaches('handled', 1);
    expect(await existing(queue)).toEqual([false, false, false]);

    await witness.send(
      '',
      queue,
      range(50).map(() => 1),
    );
    await jobs.reaches('handled', 51);
    expect(await existing(queue)).toEqual([true, false, false]);

    await witness.send('', queue, [3]);
    await jobs.reaches('parked', 1);
    expect(await jobs.deadLetters.list(queue)).toMatchObject([{ payload: 3, attempts: 3 }]);
    expect(jobs.calls).toHaveLength(1 + 2 * 50 + 3);
  });

  it('come back if they are deleted', async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue, retry: false }, alwaysFails, root);
    await witness.send('', queue, ['first']);
    await jobs.reaches('parked', 1);
    await witness.channel.deleteQueue(`${queue}.dead`);

    await witness.send('', queue, ['second']);
    await jobs.reaches('parked', 2);
    expect(await jobs.deadLetters.list(queue)).toMatchObject([{ payload: 'second' }]);
  });

  it('hold no parked messages before their first use, though a wrong name is still an error', async () => {
    const queue = uniqueName('jobs');
    const { deadLetters } = await startJobs({ queue, retry }, undefined, root);

    expect([await deadLetters.list(queue), await deadLetters.replay(queue), await deadLetters.purge(queue)]).toEqual([
      [],
      0,
      0,
    ]);
    expect(await existing(queue)).toEqual([false, false, false]);
    await expect(deadLetters.list(`${queue}x`)).rejects.toMatchObject({ code: 'NOT_FOUND' });
  });

  it.each([
    ['declare', 'check'],
    ['check', 'declare'],
  ])('wait for their first use if the queue has mode %s and the topology %s', async (mode, topologyMode) => {
    const name = uniqueName('jobs');
    await witness.channel.assertQueue(name);
    const options = { queue: { name, mode }, retry };
    const jobs = await startJobs(options, alwaysFails, { ...root, topology: { mode: topologyMode } });
    expect(await existing(name)).toEqual([false, false, false]);

    await witness.send('', name, [1]);
    await jobs.reaches('parked', 1);
  });

  it(`are still looked for at boot in 'check' mode, which declares nothing`, async () => {
    const queue = uniqueName('jobs');
    await witness.channel.assertQueue(queue);
    await expect(startJobs({ queue }, undefined, { ...root, topology: { mode: 'check' } })).rejects.toThrow(
      `${queue}.dead`,
    );
  });
});
