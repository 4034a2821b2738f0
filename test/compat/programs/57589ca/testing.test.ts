import assert from 'node:assert/strict';
import { AmqpConnection, AmqpModule, AmqpPublisher, getAmqpToken } from 'nestjs-amqp-kit';
import {
  AmqpTestingModule,
  InMemoryBroker,
  type AmqpTestingOptions,
  type BrokerMessage,
  type InMemoryBrokerOptions,
  type MessageFilter,
  type PublishedFilter,
  type PublishedMessage,
  type QueueSnapshot,
  type WaitOptions,
} from 'nestjs-amqp-kit/testing';
import { equal, failsWith, has, until } from '../support/expect.js';
import { scenario } from '../support/scene.js';

const url = 'amqp://in-memory';
const wait: WaitOptions = { timeoutMs: 20_000 };

scenario('the testing module takes over each connection, and its time is moved by hand', async (scene) => {
  const settings: InMemoryBrokerOptions = { realTime: false, maxPublished: 100, maxQueueBytes: 1_000_000 };
  const [broker, audit] = [new InMemoryBroker(settings), new InMemoryBroker()];
  const options: AmqpTestingOptions = { broker, connections: { audit } };
  const app = await scene.start({
    imports: [
      AmqpModule.forRoot({ url }),
      AmqpModule.forRoot({ url, name: 'audit', topology: { queues: ['events'] } }),
      AmqpTestingModule.forRoot(options),
    ],
  });
  equal(audit.queueNames, ['events']);
  assert.ok(broker.name && broker.schemes.includes('amqp'));

  await app.get(AmqpConnection).subscribe({ exchange: 'orders', queue: 'billing' }, () => assert.fail('declined'));
  broker.publish('orders', 'order.eu', { id: 7 }, { messageId: 'one', headers: { shop: 1 } });
  await broker.idle(wait);
  const snapshot: QueueSnapshot = broker.queue('billing');
  has(snapshot, { consumers: 1, unacked: 0, messages: [] });
  equal(broker.queue('billing.dead').messages, []);
  await broker.advance(71_000, wait);
  equal(broker.queue('billing.dead').messages.length, 1);

  audit.sendToQueue('events', { id: 7 }, { messageId: 'one', headers: { shop: 1 } });
  await app.get<AmqpPublisher>(getAmqpToken(AmqpPublisher, 'audit')).sendToQueue('events', 2);
  const messages: BrokerMessage[] = audit.queue('events').messages;
  has(messages, [
    {
      exchange: '',
      routingKey: 'events',
      payload: { id: 7 },
      body: Buffer.from('{"id":7}'),
      headers: { shop: 1 },
      properties: { messageId: 'one' },
    },
    { payload: 2 },
  ]);
});

scenario('the in-memory broker records publishes and plays faults', async (scene) => {
  const broker = new InMemoryBroker();
  const { connection, publisher } = await scene.boot({
    url,
    driver: broker,
    connectionName: 'shop',
    topology: { queues: ['jobs'] },
  });
  const toJobs: MessageFilter = { exchange: '', routingKey: 'jobs' };
  broker.nackNext(1, toJobs);
  await failsWith('UNROUTABLE', publisher.sendToQueue('nowhere', 1));
  await failsWith('NACKED', publisher.sendToQueue('jobs', 2));
  await publisher.sendToQueue('jobs', 3);
  const filter: PublishedFilter = { partial: true };
  const published: PublishedMessage[] = broker.published(filter);
  has(published, [{ outcome: 'unroutable' }, { outcome: 'nacked' }, { outcome: 'confirmed' }]);
  broker.clearPublished();
  equal(broker.published(), []);

  broker.refuseConnections();
  broker.disconnect('shop');
  await until(() => connection.status === 'recovering', 'the outage');
  broker.acceptConnections();
  await until(() => connection.status === 'ready', 'the recovery');
});
