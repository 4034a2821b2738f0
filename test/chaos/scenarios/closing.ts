/** In whatever state an app closes, its publishes settle, no timer or socket is left, and its process ends by itself. */
import { AmqpConnection } from 'nestjs-amqp-kit';
import { startApp } from '../../support/app.js';
import type { ChildSettings } from '../harness/child-app.js';
import { Child } from '../harness/child.js';
import { driver } from '../../support/driver.js';
import { MIN_MESSAGES } from '../harness/ledger.js';
import { report } from '../harness/report.js';
import {
  afterScenario,
  newLedger,
  onBroker,
  raiseAlarm,
  startConsumer,
  startProxy,
  subscriptionOf,
  theBroker,
} from '../harness/stage.js';

async function setUp() {
  const broker = await theBroker();
  const [proxy, ledger] = [await startProxy(broker.url), newLedger()];
  const boot = async (options = {}, more: Partial<ChildSettings> = {}) => {
    const module = { url: proxy.url, shutdownTimeoutMs: 1_000, ...options };
    const child = new Child(ledger, { module, subscription: subscriptionOf(ledger), ...more });
    await child.notes('booted');
    return child;
  };
  return { broker, proxy, ledger, boot };
}

async function expectCleanClose(child: Child, ...outcomes: string[]) {
  await child.publish();
  expect(await child.close()).toBe('0');
  expect(child.details('closed')).toEqual(['clean']);
  expect(child.details('published')).toEqual(outcomes);
  expect(child.details('status').at(-1)).toBe('closed');
}

describe('an app closes', () => {
  it('right after a publish', async () => {
    const { boot } = await setUp();
    await expectCleanClose(await boot({ shutdownTimeoutMs: undefined }), 'confirmed');
  });

  it('while another module publishes without a gap until its own shutdown hook', async () => {
    const { url } = await theBroker();
    const ledger = newLedger();
    const consumer = await startConsumer(ledger, { url });
    let publishing = true;
    const stopper = { provide: 'stopper', useValue: { onModuleDestroy: () => (publishing = false) } };
    const { app, publisher } = await startApp({ driver, url }, { providers: [stopper] });
    const goOn = () => publishing && publisher.publish('amq.fanout', '', {}, { mandatory: false }).subscribe(goOn);
    for (let window = 0; window < 100; window++) goOn();
    const flow = setInterval(() => publishing && ledger.publishMany(publisher, 20), 10);
    afterScenario(() => clearInterval(flow));
    await ledger.progress(MIN_MESSAGES);

    const connection = app.get(AmqpConnection);
    await app.close();
    expect(connection.stats().publishes.failed).toEqual({});
    report('Shutdown amid steady publishing', await ledger.account({ url, stop: consumer.stop }));
  });

  it('while it reconnects', async () => {
    const { proxy, boot } = await setUp();
    const child = await boot();
    proxy.refuse();
    proxy.cut();
    await child.reaches('recovering');
    await expectCleanClose(child, 'NOT_SENT');
  });

  it('in a handshake that gets no answer', async () => {
    const { proxy, boot } = await setUp();
    proxy.silence();
    await expectCleanClose(await boot({ startup: { wait: false } }), 'NOT_SENT');
  });

  it('on a network that has gone silent', async () => {
    const { proxy, boot } = await setUp();
    const child = await boot();
    await child.publish();
    await child.notes('published');
    proxy.silence();
    await expectCleanClose(child, 'confirmed', 'OUTCOME_UNKNOWN');
  });

  it('while the broker blocks it', async () => {
    const { broker, boot } = await setUp();
    const child = await boot();
    await raiseAlarm(broker);
    await child.publish();
    await child.reaches('blocked');
    await expectCleanClose(child, 'OUTCOME_UNKNOWN', 'NOT_SENT');
  });

  it('with a handler that never ends, whose message goes back as it was', async () => {
    const { broker, ledger, boot } = await setUp();
    const child = await boot({}, { stuck: 1 });
    const { queue } = ledger.route;
    await onBroker(broker.url, async (channel) => {
      channel.sendToQueue(queue, Buffer.from('{"n":1}'));
      await child.notes('started');
      await expectCleanClose(child, 'confirmed');
      const { fields, properties } = await channel.get(queue, { noAck: true });
      expect([fields.redelivered, properties.headers]).toEqual([true, {}]);
    });
  });
});
