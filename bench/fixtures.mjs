/** The broker's side of a run: its queue beforehand, and the broker's own count of what is in it afterwards. */
import { waitFor } from '../scripts/broker/wait.mjs';
import { bindingsOf, headersOf, keysOf, payloadOf } from './messages.mjs';

const SETTLE_TIMEOUT_MS = 10_000;
const TRACEPARENT = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`;

/** Consumers get a prefetch more than is measured, so that the measured stretch ends as full as it starts. */
export const backlogOf = (job) => job.warmUp + job.count + job.prefetch;

export const bare = () => ({ verify() {}, remove() {} });

/** For an app that declares a queue for each of `job.count` handlers. They must be there afterwards, and are then deleted. */
export async function queuePerHandler(url, job) {
  const { connect } = await import('nestjs-amqp-kit/client');
  const connection = await connect(url, { timeoutMs: 60_000 });
  const channel = await connection.channel();
  const queues = Array.from({ length: job.count }, (_, index) => `${job.queue}.${index}`);
  return {
    async verify() {
      for (const queue of queues) await expectDepth(channel, queue, 0);
    },
    async remove() {
      for (const queue of queues) await channel.queueDelete(queue);
      await channel.exchangeDelete(job.exchange);
      await connection.close();
    },
  };
}

/** Ends with everything that was published. */
export const collectingQueue = (url, job) => queueFixture(url, job, job.warmUp + job.count);

/** Starts and ends empty. */
export const emptyQueue = (url, job) => queueFixture(url, job, 0);

/** Starts with a backlog and ends empty. Whatever a consumer left unacked is back in the queue by then. */
export const filledQueue = (url, job, contender) =>
  queueFixture(url, job, 0, (channel) => fill(channel, job, contender));

/** A quorum dead queue of `job.count`. A replay must leave its share in the work queue, and the rest must stay. */
export async function parkedQueue(url, job) {
  const { queue, count } = job;
  const { connect } = await import('nestjs-amqp-kit/client');
  const connection = await connect(url, { timeoutMs: 60_000 });
  const channel = await connection.channel();
  const dead = `${queue}.dead`;
  await channel.queueDeclare(queue);
  await channel.queueDeclare(dead, { arguments: { 'x-queue-type': 'quorum', 'x-delivery-limit': 2 ** 31 - 1 } });
  const body = payloadOf(job);
  for (let index = 0; index < count; index++) {
    const error = index % 2 === 0 ? `Order ${index} got HTTP 503` : 'connect ECONNREFUSED 10.0.0.7:5432';
    const headers = {
      'amqp-kit-attempt': 4,
      'amqp-kit-exchange': job.exchange,
      'amqp-kit-routing-key': index % 1_000 === 0 ? 'rare' : 'usual',
      'amqp-kit-reason': 'failed',
      'amqp-kit-error': error,
      'amqp-kit-stack': `Error: ${error}${'\n    at Billing.charge (/app/dist/billing.js:31:15)'.repeat(10)}`,
      'amqp-kit-handler': 'Billing.charge',
      'amqp-kit-failed-at': new Date().toISOString(),
    };
    if (!channel.publish('', dead, body, { persistent: true, messageId: `${index}`, headers })) await channel.drained();
  }
  await expectDepth(channel, dead, count);
  const replayed = job.call === 'replay' ? Math.ceil(count * job.chooses) : 0;
  return {
    async verify() {
      await expectDepth(channel, queue, replayed);
      await expectDepth(channel, dead, count - replayed);
    },
    async remove() {
      for (const name of [queue, dead]) await channel.queueDelete(name);
      await connection.close();
    },
  };
}

async function queueFixture(url, job, expected, prepare) {
  const { exchange, queue } = job;
  const { connect } = await import('nestjs-amqp-kit/client');
  const connection = await connect(url, { timeoutMs: 60_000 });
  const channel = await connection.channel();
  await channel.exchangeDeclare(exchange, job.exchangeType);
  await channel.queueDeclare(queue);
  for (const key of bindingsOf(job)) await channel.queueBind(queue, exchange, key);
  await prepare?.(channel);
  return {
    verify: () => expectDepth(channel, queue, expected),
    async remove() {
      await channel.queueDelete(queue);
      await channel.exchangeDelete(exchange);
      await connection.close();
    },
  };
}

async function fill(channel, job, { envelope = (_, payload) => payload }) {
  const keys = keysOf(job);
  const payload = payloadOf(job);
  const body = job.json ? Buffer.from(JSON.stringify(envelope(keys[0], payload))) : payload;
  const properties = {
    persistent: true,
    headers: job.tracing ? { traceparent: TRACEPARENT } : headersOf(job),
    ...(job.json && { contentType: 'application/json' }),
  };
  const total = backlogOf(job);
  for (let index = 0; index < total; index++) {
    if (!channel.publish(job.exchange, keys[index % keys.length], body, properties)) await channel.drained();
  }
  await expectDepth(channel, job.queue, total);
}

async function expectDepth(channel, queue, expected) {
  const state = () => channel.queueDeclare(queue, { passive: true });
  let found = await state();
  const settled = async () => {
    found = await state();
    return found.consumerCount === 0 && found.messageCount === expected;
  };
  try {
    await waitFor(settled, 'the queue to settle', SETTLE_TIMEOUT_MS);
  } catch (cause) {
    throw new Error(`The queue holds ${found.messageCount} messages, and should hold ${expected}.`, { cause });
  }
}
