/** Each lane's `run(open, setting)` runs in a fresh process, on a fresh database and queue, and resolves with one figure. */
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../scripts/broker/wait.mjs';
import { summarize } from '../report/statistics.mjs';
import { bootKit } from './contenders.mjs';

const RELAYS = ['kit', 'bare-loop', 'pg-transactional-outbox', 'graphile-worker', 'pg-boss'];
const payloadOf = (n) => ({ n, text: 'x'.repeat(230) });
const perSecond = (count, since) => (count * 1000) / (performance.now() - since);

async function inTransaction(pool, work) {
  const client = await pool.connect();
  await client.query('BEGIN');
  await work(client);
  await client.query('COMMIT');
  client.release();
}

/** The time includes the start of the relay, which for ours is the boot of a Nest app. */
const backlog = (keys, prepare) => async (open, setting) => {
  const { pool, channel, queue, scale } = setting;
  const count = Math.ceil(10_000 * scale);
  const contender = await open(setting);
  await prepare?.before?.(setting);
  await inTransaction(pool, async (client) => {
    for (let n = 0; n < count; n++) await contender.write(client, payloadOf(n), keys ? `key-${n % keys}` : undefined);
  });
  await prepare?.after?.(setting);
  await pool.query('ANALYZE');
  const depth = async () => (await channel.checkQueue(queue)).messageCount;
  const start = performance.now();
  await contender.relay();
  const reached = await waitFor(() => depth().then((now) => now >= count && now), 'the backlog', 300_000, 5);
  return perSecond(reached, start);
};

const fill = (sql) => ({ pool, scale }) => pool.query(sql(scale));
const MILLION_BEHIND = {
  after: fill((scale) => `INSERT INTO amqp_kit.outbox (message_id, envelope, body)
    SELECT n, envelope, body FROM (SELECT * FROM amqp_kit.outbox LIMIT 1) one, generate_series(1, ${Math.ceil(1e6 * scale)}) n`),
};
const MILLION_LATER = {
  before: fill((scale) => `INSERT INTO amqp_kit.scheduled (message_id, envelope, body, due_at)
    SELECT n, '{}', '', now() + interval '1 day' FROM generate_series(1, ${Math.ceil(1e6 * scale)}) n`),
};
const BLOCKED_KEY = {
  before: fill((scale) => `INSERT INTO amqp_kit.outbox (message_id, order_key, envelope, body, state)
    SELECT n, 'blocked', '{}', '', CASE n WHEN 0 THEN 'failed' ELSE 'ready' END FROM generate_series(0, ${Math.ceil(1e5 * scale)}) n`),
};

async function idleLatency(open, setting) {
  const { pool, channel, queue, scale } = setting;
  const contender = await open(setting);
  await contender.relay();
  let arrive;
  await channel.consume(queue, () => arrive(performance.now()), { noAck: true });
  const samples = [];
  for (let n = 0; n < Math.max(5, 30 * scale); n++) {
    // Uneven, so that the commits don't fall in step with a poll.
    await sleep(50 + ((n * 97) % 200));
    const arrived = new Promise((resolve) => (arrive = resolve));
    await inTransaction(pool, (client) => contender.write(client, payloadOf(n)));
    const committed = performance.now();
    samples.push({ ms: (await arrived) - committed });
  }
  return summarize(samples, 'ms').median;
}

async function writes(open, setting) {
  const contender = await open(setting);
  const count = Math.ceil(2_000 * setting.scale);
  const start = performance.now();
  for (let n = 0; n < count; n++) await inTransaction(setting.pool, (client) => contender.write(client, payloadOf(n)));
  return perSecond(count, start);
}

/** Both consume with this library, and differ only in who records the id. */
async function inboxTransactions(_open, setting, name) {
  const { pool, channel, queue } = setting;
  const count = Math.ceil(4_000 * setting.scale);
  await pool.query('CREATE TABLE effects (n integer); CREATE TABLE handled (id text PRIMARY KEY)');
  const { connection } = await bootKit(setting, false);
  for (let n = 0; n < count; n++) channel.sendToQueue(queue, Buffer.from(`${n}`), { messageId: `${n}`, contentType: 'application/json' });
  await waitFor(async () => (await channel.checkQueue(queue)).messageCount === count, 'the queue to fill', 60_000);
  const apply = (client, n) => client.query('INSERT INTO effects VALUES ($1)', [n]);
  const byHand = (n, { properties }) =>
    inTransaction(pool, async (client) => {
      const { rowCount } = await client.query('INSERT INTO handled VALUES ($1) ON CONFLICT DO NOTHING', [properties.messageId]);
      if (rowCount > 0) await apply(client, n);
    });
  const inbox = name === 'kit';
  const options = { name: 'bench', queue: { name: queue, type: 'classic' }, concurrency: 8, inbox, retry: false, deadLetter: false };
  await connection.subscribe(options, inbox ? (n, { transaction }) => apply(transaction, n) : byHand);
  const start = performance.now();
  await waitFor(() => connection.stats().subscriptions.bench.handled === count, 'every message', 120_000, 2);
  return perSecond(count, start);
}

const RATE = 'messages/s';

export const lanes = {
  backlog: { unit: RATE, contenders: RELAYS, run: backlog(0) },
  'backlog-keys': { unit: RATE, contenders: RELAYS, run: backlog(1_000) },
  'million-behind': { unit: RATE, contenders: ['kit'], run: backlog(0, MILLION_BEHIND) },
  'million-later': { unit: RATE, contenders: ['kit'], run: backlog(0, MILLION_LATER) },
  'blocked-key': { unit: RATE, contenders: ['kit'], run: backlog(0, BLOCKED_KEY) },
  idle: { unit: 'ms from commit to consumer', contenders: [...RELAYS, 'kit-remote'], run: idleLatency },
  write: { unit: 'transactions/s', contenders: ['kit', 'bare-loop'], run: writes },
  inbox: { unit: 'transactions/s', contenders: ['kit', 'by-hand'], run: inboxTransactions },
};
