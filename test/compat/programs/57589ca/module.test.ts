import assert from 'node:assert/strict';
import { Injectable } from '@nestjs/common';
import {
  AmqpConnection,
  AmqpDeadLetters,
  AmqpHealthIndicator,
  AmqpModule,
  AmqpPublisher,
  AmqpRpcClient,
  AmqpSubscribe,
  getAmqpToken,
  InjectAmqpConnection,
  InjectAmqpDeadLetters,
  InjectAmqpPublisher,
  InjectAmqpRpcClient,
  type AmqpFeatureOptions,
  type AmqpHealthOptions,
  type AmqpHealthResult,
  type AmqpModuleAsyncOptions,
  type AmqpModuleOptions,
  type AmqpOptionsFactory,
  type BindingOptions,
  type ConnectionStats,
  type ConnectionStatus,
  type Credentials,
  type ExchangeOptions,
  type Limits,
  type Mechanism,
  type QueueOptions,
  type SubscriptionOverrides,
  type TlsOptions,
  type TopologyOptions,
} from 'nestjs-amqp-kit';
import { equal, failsWith, filled, has, until } from '../support/expect.js';
import { moduleOf, RETRY_MS, scenario, url } from '../support/scene.js';
import { relay } from '../support/servers.js';

scenario('connections are configured in every way, and injected by name', async (scene) => {
  const queue = scene.name();
  @Injectable()
  class Settings implements AmqpOptionsFactory {
    createAmqpOptions(): AmqpModuleOptions {
      return { url };
    }
  }
  const imports = [moduleOf({ providers: [Settings], exports: [Settings] })];
  const factory = (settings: AmqpOptionsFactory) => settings.createAmqpOptions();
  const ways: AmqpModuleAsyncOptions[] = [
    { name: 'factory', imports, inject: [Settings], useFactory: factory },
    { name: 'class', useClass: Settings },
    { name: 'existing', imports, useExisting: Settings },
  ];
  const got: unknown[] = [];
  @Injectable()
  class Services {
    constructor(
      @InjectAmqpConnection('factory') readonly connection: AmqpConnection,
      @InjectAmqpPublisher('class') readonly publisher: AmqpPublisher,
      @InjectAmqpRpcClient('existing') readonly rpc: AmqpRpcClient,
      @InjectAmqpDeadLetters('plain') readonly deadLetters: AmqpDeadLetters,
    ) {}

    @AmqpSubscribe({ connection: 'factory', queue, retry: false, deadLetter: false })
    take(payload: unknown) {
      got.push(payload);
    }
  }
  const feature: AmqpFeatureOptions = { connection: 'plain', queues: [scene.name()] };
  const app = await scene.start({
    imports: [
      ...ways.map((way) => AmqpModule.forRootAsync(way)),
      AmqpModule.forRoot({ name: 'plain', url }),
      AmqpModule.forFeature(feature),
    ],
    providers: [Services],
  });

  const { connection, publisher, rpc, deadLetters } = app.get(Services);
  equal(connection.name, 'factory');
  assert.equal(rpc, app.get(getAmqpToken(AmqpRpcClient, 'existing')));
  assert.ok(deadLetters instanceof AmqpDeadLetters);
  await publisher.sendToQueue(feature.queues![0] as string, 'declared');
  await publisher.sendToQueue(queue, 'across');
  equal(await filled(1, got), ['across']);

  const only: AmqpHealthOptions = { connection: 'class' };
  const health: AmqpHealthResult<'amqp'> = app.get(AmqpHealthIndicator).check('amqp', only);
  equal(health.amqp, { status: 'up', connections: { class: 'ready' } });
  has(app.get(AmqpHealthIndicator).live('amqp', only).amqp, { status: 'up' });
});

scenario('defaults and overrides reach handlers', async (scene) => {
  const queue = scene.name();
  @Injectable()
  class Billing {
    @AmqpSubscribe({ name: 'billing', queue: 'overridden' })
    charge() {
      throw new Error('declined');
    }
  }
  const billing: SubscriptionOverrides = { queue };
  const { publisher, deadLetters, connection } = await scene.boot(
    {
      subscriptions: { billing },
      sideQueues: { type: 'classic' },
      defaults: { prefetch: 2, queueType: 'quorum', retry: { delaysMs: [RETRY_MS] }, publish: { appId: 'shop' } },
      shutdownTimeoutMs: 20_000,
    },
    [Billing],
  );
  await publisher.sendToQueue(queue, 1);
  has(await filled(1, () => deadLetters.list(queue)), [{ attempts: 2, properties: { appId: 'shop' } }]);

  // A declaration passes only if the queue is of that type.
  const channel = await scene.channel();
  await channel.queueDeclare(queue, { arguments: { 'x-queue-type': 'quorum' } });
  await channel.queueDeclare(`${queue}.dead`, { arguments: { 'x-queue-type': 'classic' } });

  await connection.drain();
  const stats: ConnectionStats = connection.stats();
  has(stats, {
    pendingRequests: 0,
    reconnects: 0,
    buffer: { messages: 0, bytes: 0, maxMessages: 50_000, maxBytes: 64 * 2 ** 20 },
    publishes: { confirmed: 1, failed: {}, unobserved: 0 },
    subscriptions: { billing: { queue, handled: 0, retried: 1, parked: 1, discarded: 0, inFlight: 0 } },
  });
});

scenario('an app logs in through a provider, and recovers from a lost connection', async (scene) => {
  const queue = scene.name();
  const way = await relay(scene);
  const { username, password } = new URL(url);
  let logins = 0;
  const mechanism: Mechanism = 'PLAIN';
  const limits: Partial<Limits> = { maxNesting: 8 };
  const { app, connection, publisher } = await scene.boot({
    url: [way.url],
    mechanism,
    limits,
    credentials: (): Credentials => {
      logins++;
      const [user, secret] = [username, password].map((part) => decodeURIComponent(part) || 'guest');
      return { username: user, password: secret, expiresAt: Date.now() + 3_600_000 };
    },
    reconnect: { fastDelayMs: 20, fastPeriodMs: 5_000, maxDelayMs: 100 },
    startup: { wait: false, timeoutMs: 20_000 },
    publishBuffer: { whenOffline: 'fail' },
    topology: { queues: [queue] },
  });
  equal(connection.status, 'connecting');
  const { amqp } = app.get(AmqpHealthIndicator).check('amqp');
  has(amqp, { status: 'down' });
  assert.ok(amqp.message);
  await failsWith('NOT_SENT', publisher.sendToQueue(queue, 1));

  await until(() => connection.status === 'ready', 'the connection');
  const statuses: ConnectionStatus[] = [];
  connection.status$.subscribe((status) => statuses.push(status));
  const before = logins;
  way.cut();
  equal(await filled(3, statuses), ['ready', 'recovering', 'ready']);
  assert.ok(logins > before);
  await app.close();
  has(connection.stats(), { status: 'closed', reconnects: 1 });

  const tls: TlsOptions = { servername: 'only.with.amqps' };
  await failsWith('CONFIG_INVALID', scene.boot({ tls }));
});

scenario('every kind of exchange routes', async (scene) => {
  const [topic, direct, fanout, headers, queue] = Array.from({ length: 5 }, () => scene.name());
  const exchanges: ExchangeOptions[] = [
    { name: topic, type: 'topic', durable: true, autoDelete: false, arguments: {} },
    { name: direct, type: 'direct', alternateExchange: fanout },
    { name: fanout, type: 'fanout' },
    { name: headers, type: 'headers' },
  ];
  const bindings: BindingOptions[] = [
    { exchange: topic, toExchange: direct, routingKey: ['a.*', 'b.*'], arguments: { note: 'one' } },
    { exchange: fanout, toExchange: headers },
    { exchange: headers, queue, match: { format: 'pdf' } },
  ];
  const topology: TopologyOptions = { exchanges, queues: [queue], bindings };
  await failsWith('NOT_FOUND', scene.boot({ topology: { ...topology, mode: 'check' } }));
  const skipping = await scene.boot({ topology: { ...topology, mode: 'skip' } });
  await failsWith('NOT_FOUND', skipping.publisher.publish(topic, 'b.1', 1));

  const { publisher } = await scene.boot({ topology: { ...topology, mode: 'declare', repairIntervalMs: 0 } });
  await publisher.publish(topic, 'b.1', 1, { headers: { format: 'pdf' } });
  await failsWith('UNROUTABLE', publisher.publish(topic, 'b.1', 1, { headers: { format: 'png' } }));
});

scenario(`a queue's options become the same arguments`, async (scene) => {
  const [name, other, exchange] = [scene.name(), scene.name(), scene.name()];
  const queue: QueueOptions = {
    name,
    durable: true,
    exclusive: false,
    autoDelete: false,
    messageTtlMs: 60_000,
    expiresMs: 600_000,
    maxLength: 10,
    maxLengthBytes: 1_000,
    overflow: 'reject-publish-dlx',
    maxPriority: 3,
    singleActiveConsumer: true,
    deadLetterExchange: exchange,
    deadLetterRoutingKey: 'late',
    arguments: { 'x-note': 'one' },
  };
  await scene.boot({
    defaults: { queueType: 'classic' },
    topology: { exchanges: [exchange], queues: [queue, { name: other, type: 'quorum', overflow: 'drop-head' }] },
  });
  const channel = await scene.channel();
  const declared = (queue: string, table: Record<string, string | number | boolean>) =>
    channel.queueDeclare(queue, { passive: true }).then(() => channel.queueDeclare(queue, { arguments: table }));
  await declared(other, { 'x-queue-type': 'quorum', 'x-overflow': 'drop-head' });
  await declared(name, {
    'x-queue-type': 'classic',
    'x-message-ttl': 60_000,
    'x-expires': 600_000,
    'x-max-length': 10,
    'x-max-length-bytes': 1_000,
    'x-overflow': 'reject-publish-dlx',
    'x-max-priority': 3,
    'x-single-active-consumer': true,
    'x-dead-letter-exchange': exchange,
    'x-dead-letter-routing-key': 'late',
  });
  await failsWith('TOPOLOGY_MISMATCH', declared(name, {}));
});
