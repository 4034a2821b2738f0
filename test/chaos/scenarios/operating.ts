import { manage, management } from '../../support/management.js';
import { startBroker } from '../../support/private-broker.js';
import { until } from '../../support/wait.js';
import { moduleFile, startCommand } from '../harness/command.js';
import { MIN_MESSAGES } from '../harness/ledger.js';
import { seededRandom } from '../harness/random.js';
import { report } from '../harness/report.js';
import { afterScenario, newLedger, startConsumer, theBroker } from '../harness/stage.js';

describe('the command line', () => {
  it('is killed three times during a replay', async () => {
    const [ledger, random] = [newLedger([]), seededRandom()];
    const { url } = await theBroker();
    let broken = true;
    const app = await startConsumer(ledger, { url }, {}, () =>
      broken ? Promise.reject(new Error('down')) : undefined,
    );
    await ledger.publishMany(app.publisher);
    await until(() => app.counts().parked === MIN_MESSAGES, 'every message to be parked', 90_000);
    broken = false;
    const replay = (...args: string[]) => startCommand('dead', 'replay', ledger.route.queue, '--url', url, ...args);
    const isIdle = async () =>
      (await app.connection.depth(ledger.route.queue)).parked >= MIN_MESSAGES - ledger.handled.length;

    for (let round = 0; round < 3; round++) {
      const command = replay('--rate', '1000');
      await ledger.progress(random.between(50, 500));
      expect(await command.kill()).toMatchObject({ end: 'SIGKILL' });
      await until(isIdle, 'the broker to take back what the replay held');
    }
    expect(new Set(ledger.handled).size).toBeLessThan(MIN_MESSAGES);
    expect(await replay().ended).toMatchObject({ end: 0 });

    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    report('`dead replay` gets SIGKILL, 3 times', accounts);
  });

  it('is killed at each stage of a queue move, under traffic', async () => {
    const ledger = newLedger();
    const { queue } = ledger.route;
    const broker = await startBroker(management);
    afterScenario(() => broker.close());
    const { url } = broker;
    await (await startConsumer(ledger, { url }, { type: 'classic' })).stop();
    const wanted = { name: queue, type: 'quorum' } as const;
    const app = await startConsumer(ledger, { url }, { queue: { ...wanted, mode: 'check' } });
    const subscription = app.connection.subscription('consumer');
    await subscription.pause();
    await ledger.publishMany(app.publisher, 3_000);

    const file = moduleFile({ url, topology: { queues: [wanted] } });
    const api = `http://127.0.0.1:${broker.ports.management}`;
    const move = () => startCommand('queue', 'move', queue, file, '--yes', '--idle', '2s', '--management-url', api);
    const holding = `${queue}.amqp-kit-move`;
    const queues = async () =>
      new Map((await manage(broker, 'GET', 'queues?disable_stats=true')).map((one) => [one.name, one.type]));
    const bound = async () =>
      (await manage(broker, 'GET', `exchanges/%2F/${queue}/bindings/source`))
        .map(({ destination }) => destination)
        .join();
    const stages: [string, () => Promise<unknown>][] = [
      ['the backlog to leave', async () => (await app.connection.depth(queue)).ready < 2_500],
      ['the traffic to be diverted', async () => (await bound()) === holding],
      ['the queue to be replaced', async () => (await queues()).get(queue) !== 'classic'],
      ['the traffic to be back', async () => (await bound()) === queue],
    ];

    await ledger.amidTraffic(
      app.publisher,
      async () => {
        for (const [stage, isReached] of stages) {
          const command = move();
          await until(isReached, stage, 90_000);
          expect(await command.kill()).toMatchObject({ end: 'SIGKILL' });
          await until(async () => !(await queues()).has(`${holding}.lock`), 'the broker to notice');
          if (subscription.state === 'paused') await subscription.resume();
        }
        expect(await move().ended).toEqual({ end: 0, output: expect.stringContaining('moved queue') });
      },
      200,
    );

    expect([(await queues()).get(queue), (await queues()).has(holding), await bound()]).toEqual([
      'quorum',
      false,
      queue,
    ]);
    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    expect(accounts.failed).toEqual({});
    report('`queue move` gets SIGKILL, at 4 stages', accounts);
  });
});
