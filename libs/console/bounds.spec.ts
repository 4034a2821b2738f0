import { until } from '../../test/support/wait.js';
import { Activity, MAX_REMEMBERED } from './actions/activity.js';
import { History } from './state/history.js';
import { Poller } from './state/poller.js';

describe('the console', () => {
  it('logs every action on one line, remembers the latest, and never forgets one that runs', async () => {
    const lines: string[] = [];
    const write = (line: string) => void lines.push(line);
    const activity = new Activity({ log: write, warn: write, error: write }, () => undefined);
    const intent = { kind: 'pause', target: undefined, user: 'a\nforged line' } as const;
    activity.start({ ...intent, title: 'endless' }, () => new Promise(() => undefined));
    for (let count = 0; count < 200; count++)
      await activity.start({ ...intent, title: `${count}` }, () => Promise.resolve()).ended;

    expect(activity.views.length).toBeLessThanOrEqual(MAX_REMEMBERED);
    expect([activity.views[0].title, activity.views.at(-1)?.title]).toEqual(['199', 'endless']);
    expect(lines).toHaveLength(401);
    expect(lines.join()).not.toContain('\n');
  });

  it('keeps five minutes of rates, and drops those of a queue that has gone', () => {
    const counts = { handled: 0, retried: 0, parked: 0 };
    const handler = { name: 'run' };
    const queue = { id: 'jobs', spec: { name: 'jobs', arguments: {} } };
    const consumer = { queue: 'jobs', plan: { queue, handlers: [handler], defaultHandler: handler } };
    const runtime = {
      health: { subscriptions: { run: counts } },
      supervisor: { shared: { slice: { queues: [] } } },
      consumers: { all: [consumer], find: () => consumer },
    };
    const history = new History();
    for (let sample = 0; sample < 400; sample++, counts.handled += 10)
      history.sample([{ name: 'default', runtime } as any], sample * 2_000);

    expect(history.sampledAt).toHaveLength(150);
    expect(history.ratesOf('["default","jobs"]')?.handled).toEqual(Array(150).fill(5));
    history.sample([]);
    expect(history.ratesOf('["default","jobs"]')).toBeUndefined();
  });

  it('asks once for many viewers, and again after a change that came during the answer', async () => {
    const answers: (() => void)[] = [];
    const poller = new Poller(60_000, () => new Promise((resolve) => answers.push(resolve)));
    const viewers = [poller.refresh(), poller.refresh()];
    poller.expire();
    answers[0]();
    await Promise.all(viewers);
    expect(answers).toHaveLength(1);

    const next = poller.refresh();
    (await until(() => answers[1], 'the second question'))();
    await next;
    await poller.refresh();
    expect(answers).toHaveLength(2);
  });
});
