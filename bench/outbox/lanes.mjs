/** Each lane's `run(open, setting)` runs in a fresh process, on a fresh database and queue, and resolves with its figures. */
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../scripts/broker/wait.mjs';
import { summarize } from '../report/statistics.mjs';
import { bootKit } from './contenders.mjs';

const RELAYS = ['kit', 'bare-loop', 'pg-transactional-outbox', 'graphile-worker', 'pg-boss'];
const [BACKLOG, MILLION] = [10_000, 1_000_000];
const payloadOf = (n) => ({ n, text: 'x'.repeat(230) });
const perSecond = (count, since) => (count * 1000) / (performance.now() - since);

async function inTransaction(pool, work) {
  const client = await pool.connect();
  await client.query('BEGIN');
  await work(client);
  await client.query('COMMIT');
  client.release();
}

/** Starts the relay while its table is locked, so that no one's start-up is timed. */
async function startAtOnce(pool, { table, relay }) {
  await inTransaction(pool, async (client) => {
    await client.query(`LOCK TABLE ${table}`);
    await relay();
    await waitFor(
      async () => (await client.query('SELECT FROM pg_locks WHERE NOT granted')).rowCount,
      'a read',
      30_000,
    );
  });
}

/** Times a backlog until the queue has it. `before` and `after` add rows around it, and may give figures of their own. */
const backlog =
  ({ keys, before, after, timed = BACKLOG } = {}) =>
  async (open, setting) => {
    const { pool, channel, queue, scale } = setting;
    const contender = await open(setting);
    const more = await before?.(setting);
    await inTransaction(pool, async (client) => {
      for (let n = 0; n < BACKLOG * scale; n++) await contender.write(client, payloadOf(n), keys && `key-${n % keys}`);
    });
    await after?.(setting);
    await pool.query('VACUUM ANALYZE');
    await pool.query('CHECKPOINT');
    await startAtOnce(pool, contender);
    const start = performance.now();
    const isThere = () =>
      channel.checkQueue(queue).then(({ messageCount }) => messageCount >= timed * scale && messageCount);
    return { 'messages/s': perSecond(await waitFor(isThere, 'the backlog', 300_000, 5), start), ...more };
  };

async function millionBehind({ pool, scale }) {
  const sql = `INSERT INTO amqp_kit.outbox (message_id, envelope, body)
    SELECT n, envelope, body FROM (SELECT * FROM amqp_kit.outbox LIMIT 1) one, generate_series(1, $1::integer) n`;
  await pool.query(sql, [Math.ceil(MILLION * scale)]);
}

async function millionLater({ pool, scale }) {
  const sql = `INSERT INTO amqp_kit.scheduled (message_id, envelope, body, due_at)
    SELECT n, '{}', '', now() + interval '1 day' FROM generate_series(1, $1::integer) n`;
  await pool.query(sql, [Math.ceil(MILLION * scale)]);
}

/** A relay sets each row behind a failed one aside when it first meets it. That is timed by itself. */
async function blockedKey(setting) {
  const { pool, scale } = setting;
  const sql = `INSERT INTO amqp_kit.outbox (message_id, order_key, envelope, body, state)
    SELECT n, 'blocked', '{}', '', CASE n WHEN 0 THEN 'failed' ELSE 'ready' END FROM generate_series(0, $1::integer) n`;
  await pool.query(sql, [Math.ceil(100_000 * scale)]);
  const { app, outbox } = await bootKit(setting, true);
  const start = performance.now();
  await outbox.flush().catch(({ code }) => assert.equal(code, 'NOT_SENT'));
  const figures = { 'set aside/s': perSecond(100_000 * scale, start) };
  await app.close();
  return figures;
}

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
  return { 'ms from commit to consumer': summarize(samples, 'ms').median };
}

async function writes(open, setting) {
  const contender = await open(setting);
  const count = Math.ceil(2_000 * setting.scale);
  const start = performance.now();
  for (let n = 0; n < count; n++) await inTransaction(setting.pool, (client) => contender.write(client, payloadOf(n)));
  return { 'transactions/s': perSecond(count, start) };
}

/** Both consume with this library, and differ only in who records the id. */
async function inboxTransactions(_open, setting, name) {
  const { pool, channel, queue } = setting;
  const count = Math.ceil(4_000 * setting.scale);
  await pool.query('CREATE TABLE effects (n integer); CREATE TABLE handled (id text PRIMARY KEY)');
  const { connection } = await bootKit(setting, false);
  for (let n = 0; n < count; n++)
    channel.sendToQueue(queue, Buffer.from(`${n}`), { messageId: `${n}`, contentType: 'application/json' });
  await waitFor(async () => (await channel.checkQueue(queue)).messageCount === count, 'the queue to fill', 60_000);
  const apply = (client, n) => client.query('INSERT INTO effects VALUES ($1)', [n]);
  const byHand = (n, { properties }) =>
    inTransaction(pool, async (client) => {
      const { rowCount } = await client.query('INSERT INTO handled VALUES ($1) ON CONFLICT DO NOTHING', [
        properties.messageId,
      ]);
      if (rowCount > 0) await apply(client, n);
    });
  const inbox = name === 'kit';
  const options = {
    name: 'bench',
    queue: { name: queue, type: 'classic' },
    concurrency: 8,
    inbox,
    retry: false,
    deadLetter: false,
  };
  await connection.subscribe(options, inbox ? (n, { transaction }) => apply(transaction, n) : byHand);
  const start = performance.now();
  await waitFor(() => connection.stats().subscriptions.bench.handled === count, 'every message', 120_000, 2);
  return { 'transactions/s': perSecond(count, start) };
}

export const lanes = {
  backlog: { contenders: RELAYS, run: backlog() },
  'backlog-keys': { contenders: ['kit', 'pg-transactional-outbox'], run: backlog({ keys: 1_000 }) },
  'million-behind': { contenders: ['kit'], run: backlog({ after: millionBehind }) },
  'million-whole': { contenders: ['kit'], run: backlog({ after: millionBehind, timed: MILLION }) },
  'million-later': { contenders: ['kit'], run: backlog({ before: millionLater }) },
  'blocked-key': { contenders: ['kit'], run: backlog({ before: blockedKey }) },
  idle: { contenders: [...RELAYS, 'kit-remote'], run: idleLatency },
  write: { contenders: ['kit', 'bare-loop'], run: writes },
  inbox: { contenders: ['kit', 'by-hand'], run: inboxTransactions },
};
