import { NO_RETRIES } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { startJobs } from '../support/handlers.js';
import { useObserver } from '../support/observer.js';

describeBroker("an exchange's or a queue's own mode", () => {
  const observer = useObserver();

  it("'check' uses another team's exchange as it is, and binds our queue to it", async () => {
    const [name, queue] = [uniqueName('theirs'), uniqueName('ours')];
    const options = { exchange: { name, mode: 'check' }, queue };
    await expect(startJobs(options, undefined, NO_RETRIES)).rejects.toThrow(
      `it doesn't exist, and its mode is 'check'`,
    );
    await observer.channel.assertExchange(name, 'fanout', { durable: false });

    const jobs = await startJobs(options, undefined, NO_RETRIES);
    await observer.send(name, 'any', 1);

    await jobs.reaches('handled', 1);
  });

  it.each(['check', 'skip'])(
    "'%s' leaves another team's queue and its bindings alone, but not our dead queue",
    async (mode) => {
      const [exchange, name] = [uniqueName('ours'), uniqueName('theirs')];
      await observer.channel.assertQueue(name, { maxLength: 5 });

      const jobs = await startJobs({ exchange, queue: name }, undefined, {
        ...NO_RETRIES,
        topology: { queues: [{ name, mode }] },
      });

      await expect(jobs.publisher.publish(exchange, 'key', 1)).rejects.toMatchObject({ code: 'UNROUTABLE' });
      expect(await observer.hasQueue(`${name}.dead`)).toBe(true);
    },
  );

  it("'declare' makes and binds one queue where all else is only checked", async () => {
    const [exchange, name] = [uniqueName('theirs'), uniqueName('ours')];
    await observer.channel.assertExchange(exchange, 'topic');

    const jobs = await startJobs({ exchange, queue: { name, mode: 'declare' } }, undefined, {
      ...NO_RETRIES,
      topology: { mode: 'check' },
    });
    await observer.send(exchange, 'key', 1);

    await jobs.reaches('handled', 1);
  });

  it('is refused if two differ', async () => {
    const topology = { exchanges: [{ name: 'crm', mode: 'skip' }] };
    const options = { exchange: { name: 'crm', mode: 'check' }, queue: 'welcome' };

    await expect(startJobs(options, undefined, { topology })).rejects.toThrow(
      `exchange 'crm' has mode 'skip' elsewhere`,
    );
  });
});
