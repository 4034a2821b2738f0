import { compileApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { uniqueDelays } from '../support/delays.js';
import { isUnroutable } from '../support/inbox.js';
import { useWitness } from '../support/witness.js';

describeBroker('a publish to a delayed-message exchange', () => {
  const witness = useWitness();
  const PLUGIN = { type: 'x-delayed-message', arguments: { 'x-delayed-type': 'topic' } };

  /** The broker has no plugin. An exchange with no binding returns a mandatory message just as the plugin's does. */
  async function appWith(options: object) {
    const name = uniqueName('later');
    await witness.channel.assertExchange(name, 'topic');
    const { app, publisher } = await compileApp({ topology: { mode: 'skip', exchanges: [{ name, ...options }] } });
    return {
      app,
      returns: (headers: object) => isUnroutable(publisher.publish(name, 'key', 1, { headers })),
      publisher,
      name,
    };
  }

  it.each([PLUGIN, { arguments: { 'x-delayed-exchange': true } }])('succeeds with %j', async (options) => {
    const { app, publisher, name } = await appWith(options);
    const send = (delay: unknown) => publisher.publish(name, 'key', 1, { headers: { 'x-delay': delay } });
    const beforeStart = send(5_000);
    await app.init();
    expect(await Promise.all([beforeStart, send(5_000), send('5000')])).toMatchObject(
      Array(3).fill({ exchange: name }),
    );
  });

  it('succeeds if only a later subscribe() names the exchange', async () => {
    const { app, publisher, connection } = await compileApp({ topology: { mode: 'skip' } });
    const [name, queue] = [uniqueName('later'), uniqueName('jobs')];
    await witness.channel.assertExchange(name, 'topic');
    await witness.channel.assertQueue(queue);
    await app.init();
    await connection.subscribe({ exchange: { name, ...PLUGIN }, routingKey: 'key', queue }, () => undefined);

    expect(await isUnroutable(publisher.publish(name, 'key', 1, { headers: { 'x-delay': 5_000 } }))).toBe(false);
  });

  it('fails if it also has a delayMs, and its level of the ladder is missing', async () => {
    const { delays, due } = uniqueDelays();
    await witness.channel.assertQueue(due);
    const topology = { mode: 'skip', exchanges: [{ name: 'later', ...PLUGIN }] };
    const { app, publisher } = await compileApp({ delays, topology });
    const send = () => isUnroutable(publisher.publish('later', '', 1, { delayMs: 1_000, headers: { 'x-delay': 5 } }));
    const beforeStart = send();
    await app.init();

    expect(await Promise.all([beforeStart, send()])).toEqual([true, true]);
  });

  it('is still unroutable with no delay, as is a delay header on another exchange', async () => {
    const [plugin, plain] = [await appWith(PLUGIN), await appWith({})];
    await Promise.all([plugin.app.init(), plain.app.init()]);
    const returns = [plugin.returns({}), plugin.returns({ 'x-delay': -5_000 }), plain.returns({ 'x-delay': 5_000 })];
    expect(await Promise.all(returns)).toEqual([true, true, true]);
  });
});
