import { alwaysFails, startJobs } from '../support/handlers.js';
import { manage } from '../support/management.js';
import { until } from '../support/wait.js';
import { useWitness } from '../support/witness.js';
import { expectNoSecret, name, type Scene } from './scene.js';

const NOTHING = '^$';
const allBut = (pattern: string) => `^(?!${pattern}$)`;

export function permissionTests(scene: Scene): void {
  const witness = useWitness(() => scene.broker.url);
  const handler = () => ({ exchange: name('orders'), queue: name('jobs'), retry: { delaysMs: [10] } });

  /** Has an administrator declare it all. */
  async function provisioned() {
    const options = handler();
    await (await startJobs(options, undefined, { url: scene.broker.url })).app.close();
    return options;
  }

  describe('with side queues on demand', () => {
    const sideQueues = { declare: 'onDemand', type: 'classic' };

    it('keeps a message whose dead queue may not be declared, says what to grant, and goes on once it is', async () => {
      const queue = name('jobs');
      const user = await scene.user({ configure: allBut('.*\\.dead') });
      const jobs = await startJobs({ queue, retry: false }, alwaysFails, { ...user, sideQueues });
      await witness.send('', queue, [1]);
      await jobs.logged(`Grant the user configure and read permission on '${queue}.dead'`);
      expect(jobs.counts()).toMatchObject({ parked: 0, awaitingCopy: 1 });

      await manage(scene.broker, 'PUT', `permissions/%2F/${user.username}`, {
        configure: '.*',
        write: '.*',
        read: '.*',
      });
      await until(() => jobs.counts().parked === 1, 'the message to be parked', 45_000);
      expect(await witness.count(`${queue}.dead`)).toBe(1);
    }, 60_000);

    it('still finds out at boot that the user may not write to the default exchange', async () => {
      const user = await scene.user({ write: NOTHING });
      await expect(startJobs({ queue: name('jobs') }, undefined, { ...user, sideQueues })).rejects.toThrow(
        'write permission on the default exchange',
      );
    });
  });

  it(`relays another user's delayed message, with its user id in a header`, async () => {
    const queue = name('jobs');
    const root = { delays: { name: name('delays'), maxMs: 1 }, sideQueues: { type: 'classic' } };
    const jobs = await startJobs({ queue, retry: false }, undefined, { ...(await scene.user()), ...root });
    const headers = { 'amqp-kit-exchange': '', 'amqp-kit-routing-key': queue, 'amqp-kit-due-at': 1 };
    await witness.send('', `${root.delays.name}.due`, [1], { headers, userId: 'guest' });
    await jobs.reaches('handled', 1);
    expect(jobs.calls[0].context.properties.userId).toBeUndefined();
    expect(jobs.calls[0].context.headers).toEqual({ 'amqp-kit-user-id': 'guest' });
  });

  describe.each(['check', 'skip'])(`in '%s' mode`, (mode) => {
    const as = async (permissions) => ({
      ...(await scene.user({ configure: NOTHING, ...permissions })),
      topology: { mode },
    });

    it('lets a read-only user consume and retry in place, and refuses its publishes', async () => {
      const options = await provisioned();
      const inPlace = { ...options, retry: { delaysMs: [10], inPlace: true }, deadLetter: false };
      const jobs = await startJobs(
        inPlace,
        (_, { attempt }) => attempt > 1 || alwaysFails(),
        await as({ write: NOTHING }),
      );

      await expect(jobs.publisher.publish(options.exchange, 'a', 1)).rejects.toMatchObject({
        code: 'ACCESS_REFUSED',
        message: expect.stringContaining('needs write permission'),
      });
      await witness.send(options.exchange, 'a', [1]);
      await jobs.reaches('handled', 1);
      expect(jobs.health.check('amqp').amqp.status).toBe('up');
    });

    it('tells a read-only user at boot what side queues need', async () => {
      await expect(startJobs(await provisioned(), undefined, await as({ write: NOTHING }))).rejects.toMatchObject({
        code: 'ACCESS_REFUSED',
        message: expect.stringMatching(/^Jobs.run: .*write permission on the default exchange.*inPlace: true/),
      });
    });

    it('retries, parks, lists and replays with no more than write on the default exchange', async () => {
      const options = await provisioned();
      const jobs = await startJobs(
        options,
        alwaysFails,
        await as({ write: '^amq\\.default$', read: '^jobs\\.[^.]+(\\.dead)?$' }),
      );

      await witness.send(options.exchange, 'a', [1]);
      await jobs.reaches('parked', 1);

      expect(await jobs.deadLetters.list(options.queue)).toMatchObject([{ payload: 1, attempts: 2 }]);
      expect(await jobs.deadLetters.replay(options.queue)).toBe(1);
    });
  });

  it.each([
    [
      'configure on the exchange',
      { configure: allBut('orders.*') },
      /exchange 'orders.*Grant the user configure permission.*'check'/,
    ],
    [
      'configure on the queue',
      { configure: allBut('jobs\\.[^.]+') },
      /queue 'jobs.*Grant the user configure permission.*'check'/,
    ],
    [
      'configure on the dead queue',
      { configure: allBut('.*dead') },
      /Grant the user configure .*on 'jobs.*dead'.*deadLetter/,
    ],
    [
      'read on a retry queue',
      { read: allBut('.*retry.*') },
      /Grant the user configure and read permission on 'jobs.*retry.10'/,
    ],
    [
      'write on the default exchange',
      { write: allBut('amq.default') },
      /Grant the user .*write on the default exchange/,
    ],
    ['read on the exchange', { read: allBut('orders.*') }, /Grant the user read permission on 'orders/],
    ['write on the queue', { write: allBut('jobs.*') }, /Grant the user .*write on 'jobs/],
    ['read on the queue', { read: allBut('jobs\\.[^.]+') }, /consume from queue 'jobs.*Grant the user read permission/],
  ])('fails the boot at once without %s, and says what to grant', async (_, permissions, fix) => {
    const root = { ...(await scene.user(permissions)), startup: { timeoutMs: 600_000 } };

    const error = await startJobs(handler(), undefined, root).catch((thrown) => thrown);

    expect(error).toMatchObject({ code: 'ACCESS_REFUSED', message: expect.stringMatching(fix) });
    expect(error.message).toContain('Jobs.run');
    expectNoSecret(error);
  });

  it('says what a temporary queue needs', async () => {
    const starting = startJobs({ queue: { temporary: true } }, undefined, await scene.user({ configure: NOTHING }));

    await expect(starting).rejects.toThrow(`permission on 'amq.gen-*'`);
  });

  it('refuses to resume a disabled subscription that could not park', async () => {
    const root = { ...(await scene.user({ write: NOTHING })), topology: { mode: 'skip' } };
    const jobs = await startJobs({ ...(await provisioned()), enabled: false }, undefined, root);

    await expect(jobs.connection.subscription('Jobs.run').resume()).rejects.toThrow(
      'write permission on the default exchange',
    );

    expect(jobs.counts().state).toBe('paused');
  });

  it('ends a replay whose messages are parked again at once, for a user who may not configure', async () => {
    const queue = name('jobs');
    await witness.channel.assertQueue(queue);
    await witness.channel.assertQueue(`${queue}.dead`, { arguments: { 'x-queue-type': 'quorum' } });
    await witness.send('', `${queue}.dead`, [1, 2, 3, 4, 5]);
    const root = { ...(await scene.user({ configure: NOTHING })), topology: { mode: 'skip' } };
    const jobs = await startJobs({ queue, retry: false }, () => Promise.reject(new Error('still broken')), root);

    expect(await jobs.deadLetters.replay(queue, { ratePerSecond: 20 })).toBe(5);

    await jobs.reaches('parked', 5);
  });

  it(`spares parked messages the default delivery limit when the user can't see a queue's arguments`, async () => {
    const queue = name('jobs');
    await witness.channel.assertQueue(queue);
    await witness.channel.assertQueue(`${queue}.dead`, { arguments: { 'x-queue-type': 'quorum' } });
    await witness.send('', `${queue}.dead`, [1, 2]);
    const root = { ...(await scene.user({ configure: NOTHING })), topology: { mode: 'skip' } };
    const { deadLetters } = await startJobs({ queue }, undefined, root);

    for (let round = 0; round < 25; round++)
      expect(await deadLetters.list(queue)).toMatchObject([{ payload: 1 }, { payload: 2 }]);
  });
}
