import assert from 'node:assert/strict';
import { AmqpError, AmqpModule, type AmqpErrorCode } from 'nestjs-amqp-kit';
import * as client from 'nestjs-amqp-kit/client';
import { equal, failsWith, has, until } from '../support/expect.js';
import { scenario, url } from '../support/scene.js';
import { fakeBroker, relay } from '../support/servers.js';

scenario('both entry points have one AmqpError', async () => {
  const code: AmqpErrorCode & client.AmqpErrorCode = 'NACKED';
  const cause = new Error('beneath');
  const details = { cause, remote: 7, replyCode: 500, replyText: 'no', retryable: false };
  const error = new AmqpError(code, 'failed', { cause, remote: 7, replyCode: 500, replyText: 'no', retryable: false });
  has(error, { code, message: 'failed', ...details });
  equal(error.remote, 7);
  assert.ok(new client.AmqpError(code, 'failed') instanceof AmqpError);
});

scenario('a publish fails with its code', async (scene) => {
  const [exchange, internal, full] = [scene.name(), scene.name(), scene.name()];
  const { publisher } = await scene.boot({
    topology: {
      exchanges: [exchange, { name: internal, internal: true }],
      queues: [{ name: full, type: 'classic', maxLength: 0, overflow: 'reject-publish' }],
    },
    limits: { maxOutboundBodyBytes: 100 },
    publishBuffer: { maxMessages: 1, maxBytes: 10_000, whenOffline: 'wait' },
  });
  has(await failsWith('UNROUTABLE', publisher.publish(exchange, 'key', 1)), { retryable: false });
  has(await failsWith('NACKED', publisher.sendToQueue(full, 1)), { retryable: true });
  const missing = await failsWith('NOT_FOUND', publisher.publish(scene.name(), 'key', 1));
  has(missing, { retryable: false, replyCode: 404 });
  assert.match(missing.replyText!, /no exchange/);
  has(await failsWith('ACCESS_REFUSED', publisher.publish(internal, 'key', 1)), { retryable: false });
  has(await failsWith('INVALID_MESSAGE', publisher.sendToQueue(full, 'x'.repeat(100))), { retryable: false });
  has(await failsWith('NOT_SENT', publisher.sendToQueue(full, 1, { signal: AbortSignal.abort() })), {
    retryable: true,
  });
  has(await failsWith('UNSUPPORTED', publisher.sendToQueue(full, 1, { producer: 'one' })), { retryable: false });

  const first = publisher.publish(exchange, 'key', 1, { mandatory: false });
  has(await failsWith('BUFFER_FULL', publisher.publish(exchange, 'key', 2)), { retryable: true });
  await first;
});

scenario('a publish whose confirm is lost has an unknown outcome', async (scene) => {
  const queue = scene.name();
  const way = await relay(scene);
  const { publisher } = await scene.boot({
    url: way.url,
    topology: { queues: [queue] },
    reconnect: false,
    resendUnconfirmed: false,
  });
  await publisher.sendToQueue(queue, 1);
  way.mute();
  const outcome = failsWith('OUTCOME_UNKNOWN', publisher.sendToQueue(queue, 2));
  const channel = await scene.channel();
  await until(async () => (await channel.queueDeclare(queue, { passive: true })).messageCount === 2, 'the message');
  way.cut();
  has(await outcome, { retryable: true });
});

scenario('a boot fails with its code', async (scene) => {
  const queue = scene.name();
  await scene.boot({ topology: { queues: [{ name: queue, maxLength: 1 }] } });
  const other = scene.boot({ topology: { queues: [{ name: queue, maxLength: 2 }] } });
  has(await failsWith('TOPOLOGY_MISMATCH', other), { retryable: false });
  has(await failsWith('AUTH_FAILED', scene.boot({ username: scene.name(), password: 'wrong' })), { retryable: false });
  const invalid = async () => scene.start({ imports: [AmqpModule.forRoot({ url, connectTimeoutMs: -1 })] });
  has(await failsWith('CONFIG_INVALID', invalid()), { retryable: false });
});

scenario('a connection fails with its code', async (scene) => {
  const silent = await fakeBroker(scene, () => undefined);
  has(await failsWith('CONNECT_FAILED', client.connect(silent, { connectTimeoutMs: 50 })), { retryable: true });
  const web = await fakeBroker(scene, (socket) => socket.write('HTTP/1.1 400 Bad Request\r\n\r\n'));
  has(await failsWith('PROTOCOL_ERROR', client.connect(web)), { retryable: false });

  const way = await relay(scene);
  const hasty = await scene.closing(await client.connect(way.url, { timeoutMs: 1_500 })).channel();
  const patient = await scene.closing(await client.connect(way.url)).channel();
  way.mute();
  const lost = failsWith('CONNECTION_LOST', patient.qos(1));
  has(await failsWith('TIMEOUT', hasty.qos(1)), { retryable: true });
  way.cut();
  has(await lost, { retryable: true });
});

scenario('a method fails with its code', async (scene) => {
  const owner = await scene.channel();
  const { queue } = await owner.queueDeclare();
  const other = await scene.channel();
  has(await failsWith('RESOURCE_LOCKED', other.queuePurge(queue)), { retryable: true });
  await owner.publishConfirmed('', queue, 'kept');
  has(await failsWith('PRECONDITION_FAILED', owner.queueDelete(queue, { ifEmpty: true })), { retryable: false });
  await owner.close();
  await failsWith('CLOSED', owner.qos(1));
});
