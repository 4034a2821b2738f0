import assert from 'node:assert/strict';
import { createServer } from 'node:tls';
import {
  connect,
  typed,
  type BindOptions,
  type Channel,
  type ChannelOptions,
  type ClientOptions,
  type Connection,
  type ConnectionStats,
  type ConsumeOptions,
  type Consumer,
  type Decimal,
  type Delivery,
  type ExchangeOptions,
  type FieldTable,
  type FieldValue,
  type Limits,
  type Mechanism,
  type MessageProperties,
  type PublishProperties,
  type QueueDeleteOptions,
  type QueueInfo,
  type QueueOptions,
  type ReturnedMessage,
  type TlsOptions,
  type TypedValue,
} from 'nestjs-amqp-kit/client';
import { equal, failsWith, filled, has, until } from '../support/expect.js';
import { scenario, url } from '../support/scene.js';
import { forward, listen, urlAt } from '../support/servers.js';

const login = new URL(url);
const username = decodeURIComponent(login.username) || 'guest';
const password = decodeURIComponent(login.password) || 'guest';

const take = (channel: Channel, queue: string) => until(() => channel.get(queue), 'a message');
const countOf = async (channel: Channel, queue: string) =>
  (await channel.queueDeclare(queue, { passive: true })).messageCount;

scenario('the client connects with every option', async (scene) => {
  const blocks: (string | undefined)[] = [];
  const limits: Limits = { maxHeaderBytes: 4_096, maxInboundBodyBytes: 999, maxNesting: 4, maxOutboundBodyBytes: 99 };
  const options: ClientOptions = {
    username,
    password,
    vhost: decodeURIComponent(login.pathname.slice(1)) || '/',
    mechanism: 'AMQPLAIN',
    channelMax: 7,
    frameMax: 16_384,
    heartbeatSeconds: 21,
    connectionName: 'compat',
    clientProperties: { team: 'billing' },
    connectTimeoutMs: 20_000,
    timeoutMs: 20_000,
    limits,
    maxBufferedBytes: 2 ** 20,
    maxUnconfirmed: 1,
    onBlocked: (reason) => blocks.push(reason),
    signal: new AbortController().signal,
  };
  const connection: Connection = scene.closing(await connect([url], options));
  has(connection, { open: true, channelMax: 7, frameMax: 16_384, heartbeatSeconds: 21, blockedBy: blocks.at(-1) });
  equal(connection.serverProperties.product, 'RabbitMQ');
  await connection.updateSecret(password, 'renewed');

  const channel = await connection.channel({ confirm: true });
  has(channel, { number: 1, open: true });
  const { queue } = await channel.queueDeclare();
  await failsWith('INVALID_MESSAGE', channel.publishConfirmed('', queue, Buffer.alloc(100)));
  const first = channel.publishConfirmed('', queue, 'one');
  await failsWith('BUFFER_FULL', channel.publishConfirmed('', queue, 'two'));
  await first;

  await channel.close();
  equal(await channel.closed, undefined);
  connection.destroy();
  await connection.closed;
  equal(connection.open, false);
});

scenario('the client knows every mechanism', async (scene) => {
  const by = async (mechanism: Mechanism) => scene.closing(await connect(url, { mechanism }));
  equal((await by('PLAIN')).open, true);
  // Whether the broker allows it is its own affair.
  await by('ANONYMOUS').catch((error) => has(error, { code: 'AUTH_FAILED' }));
  await failsWith('AUTH_FAILED', by('EXTERNAL'));
  await failsWith('AUTH_FAILED', by('SCRAM-SHA-256'));
});

scenario('the client speaks TLS', async (scene) => {
  // A shared key needs no certificate.
  const psk = Buffer.alloc(32, 7);
  const cipher = { ciphers: 'PSK-AES128-GCM-SHA256', maxVersion: 'TLSv1.2' } as const;
  const port = await listen(scene, createServer({ ...cipher, pskCallback: () => psk }, forward));
  const tls: TlsOptions = {
    ...cipher,
    pskCallback: () => ({ psk, identity: 'compat' }),
    checkServerIdentity: () => undefined,
  };
  equal(scene.closing(await connect(urlAt(port).replace('amqp:', 'amqps:'), { tls })).open, true);
});

scenario('the client declares, binds and deletes', async (scene) => {
  const [source, inner, queue] = [scene.name(), scene.name(), scene.name()];
  const channel = await scene.channel();
  const hidden: ExchangeOptions = { durable: false, autoDelete: false, internal: true, arguments: {} };
  const bound: BindOptions = { arguments: { note: 'one' }, noWait: false };
  const plain: QueueOptions = { durable: true, exclusive: false, autoDelete: false, noWait: true };
  await channel.exchangeDeclare(source, 'direct');
  await channel.exchangeDeclare(source, 'direct', { passive: true });
  await channel.exchangeDeclare(inner, 'topic', hidden);
  equal(await channel.queueDeclare(queue, plain), undefined);
  await channel.exchangeBind(inner, source, 'key', bound);
  await channel.queueBind(queue, inner, '#', bound);
  await channel.publishConfirmed(source, 'key', 'through both');

  const info: QueueInfo = await channel.queueDeclare(queue, { passive: true, noWait: false });
  has(info, { queue, messageCount: 1, consumerCount: 0 });
  equal(await channel.queuePurge(queue, { noWait: false }), 1);
  equal(await channel.queuePurge(queue, { noWait: true }), undefined);

  await channel.queueUnbind(queue, inner, '#', { arguments: bound.arguments });
  await failsWith('UNROUTABLE', channel.publishConfirmed(source, 'key', 'unbound'));
  await channel.exchangeUnbind(inner, source, 'key', bound);
  await channel.exchangeDelete(source, { ifUnused: true });
  equal(await channel.queueDelete(queue, { ifUnused: true }), 0);
  const quietly: QueueDeleteOptions = { noWait: true };
  equal(await channel.queueDelete(queue, quietly), undefined);
  await failsWith('NOT_FOUND', countOf(channel, queue));
});

scenario('the client carries every property and type of header', async (scene) => {
  const channel = await scene.channel();
  const { queue } = await channel.queueDeclare();
  const price: Decimal = { scale: 2, value: 199 };
  const small: TypedValue<'int8'> = typed('int8', -1);
  has(small, { type: 'int8', value: -1 });
  const plain: FieldValue = ['text', 1.5, 2n ** 60n, true, null, new Date(1_000), Buffer.from('b'), { deep: 1 }];
  const numbers: FieldValue = [
    small,
    typed('uint8', 2),
    typed('int16', 3),
    typed('uint16', 4),
    typed('int32', 5),
    typed('uint32', 6),
    typed('int64', 7),
    typed('float', 8.5),
    typed('double', 9.5),
  ];
  const others: FieldValue = [typed('string', Buffer.from('s')), typed('timestamp', 2), typed('decimal', price)];
  const properties: MessageProperties = {
    appId: 'shop',
    clusterId: 'eu',
    contentEncoding: 'identity',
    contentType: 'text/plain',
    correlationId: 'c',
    deliveryMode: 2,
    expiration: '60000',
    messageId: 'm',
    priority: 3,
    replyTo: 'replies',
    timestamp: new Date(5_000),
    type: 'order',
    userId: username,
  };
  const headers: FieldTable = { plain, numbers, others };
  await channel.publishConfirmed('', queue, 'body', { ...properties, headers });

  const original = await take(channel, queue);
  await channel.publishConfirmed('', queue, original.body, original.exactProperties());
  for (const delivery of [original, (await channel.get(queue, { noAck: true }))!]) {
    has(delivery, { body: Buffer.from('body'), exchange: '', routingKey: queue, defect: undefined, properties });
    has(delivery.properties.headers, {
      plain,
      numbers: [-1, 2, 3, 4, 5, 6, 7, 8.5, 9.5],
      others: ['s', new Date(2_000), { type: 'decimal', value: price }],
    });
  }
});

scenario('the client consumes, settles and counts', async (scene) => {
  const queue = scene.name();
  const returned: ReturnedMessage[] = [];
  const options: ChannelOptions = { onReturn: (message) => returned.push(message) };
  const connection = scene.closing(await connect(url));
  const channel = await connection.channel(options);
  await channel.queueDeclare(queue, { arguments: { 'x-queue-type': 'classic' } });
  await channel.qos(1, { global: false });
  await channel.flow(true);

  const got: Delivery[] = [];
  const consuming: ConsumeOptions = { consumerTag: 'mine', exclusive: true, noAck: false, noLocal: false };
  const consumer: Consumer = await channel.consume(queue, (delivery) => got.push(delivery), consuming);
  const properties: PublishProperties = { mandatory: true, persistent: true };
  for (const key of [queue, queue, scene.name()]) equal(channel.publish('', key, 'job', properties), true);
  await channel.drained();
  has(await filled(1, returned), [{ replyCode: 312, replyText: 'NO_ROUTE', body: Buffer.from('job') }]);

  const nth = async (count: number) => (await filled(count, got))[count - 1];
  has(await nth(1), { consumerTag: consumer.tag, deliveryTag: 1, deliveryCount: 0, redelivered: false });
  equal(got[0].nack({ requeue: true }), true);
  has(await nth(2), { redelivered: true, properties: { deliveryMode: 2 } });
  equal(got[1].reject({ requeue: false }), true);
  has(await nth(3), { redelivered: false });
  await channel.recover();
  equal([(await nth(4)).ack(), got[3].ack()], [true, false]);
  await consumer.cancel();
  equal(await consumer.closed, undefined);

  const stats: ConnectionStats = connection.stats();
  has(stats, { channels: 1, published: 3, returned: 1, delivered: 4, acked: 1, rejected: 2, confirmed: 0, nacked: 0 });
  assert.ok(stats.bytesRead > 0 && stats.bytesWritten > 0 && stats.bufferedBytes === 0);
});

scenario('the client commits and rolls back', async (scene) => {
  const channel = await scene.closing(await connect(url)).channel();
  const { queue } = await channel.queueDeclare();
  await channel.txSelect();
  channel.publish('', queue, 'dropped');
  await channel.txRollback();
  channel.publish('', queue, 'first');
  await channel.txCommit();
  equal(await channel.transaction(() => channel.publish('', queue, 'second')), true);
  for (const body of ['first', 'second']) equal(String((await take(channel, queue)).body), body);
});
