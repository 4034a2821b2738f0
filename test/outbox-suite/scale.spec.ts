/** What a step of the relay costs, counted in pages of the database, which a busy machine doesn't change. */
import { startOutbox } from '../outbox/scene.js';
import { describeDatabase, inTransaction, pool } from '../support/database.js';

const [BATCH, FEW, MANY] = [100, 1_000, 30_000];

async function newTables() {
  const { schema, app } = await startOutbox({ relay: { enabled: false } });
  await app.close();
  // The statistics of an empty table are the worst that the planner can have.
  await pool.query(`ALTER TABLE ${schema}.outbox SET (autovacuum_enabled = false), DISABLE TRIGGER number_at_commit;
    ANALYZE ${schema}.outbox`);
  const fill = (count: number, key = `(n % ${BATCH})::text`, state = 'ready') =>
    pool.query(`INSERT INTO ${schema}.outbox (message_id, order_key, envelope, body, state)
      SELECT n, ${key}, '{}', 'body', '${state}' FROM generate_series(1, ${count}) n`);
  const argumentOf = (confirmed: string) =>
    JSON.stringify({ holder: 'me', confirmed, taken: '{}', failures: [], limit: BATCH, leaseMs: 1 });
  const step = async (confirmed = '{}'): Promise<string | undefined> =>
    JSON.parse((await pool.query(`SELECT ${schema}.relay($1) AS result`, [argumentOf(confirmed)])).rows[0].result).ids;
  const pagesOf = async (call: string, argument: string): Promise<number> => {
    const { rows } = await pool.query(`EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT ${schema}.${call}($1)`, [
      argument,
    ]);
    const [{ Plan: plan }] = rows[0]['QUERY PLAN'];
    return plan['Shared Hit Blocks'] + plan['Shared Read Blocks'];
  };

  /** Of reading one batch, and of the step that deletes it and picks the next. */
  async function pagesPerStep(): Promise<number> {
    let first = await step();
    while (!first) first = await step();
    const ids = (await step(first))!;
    return (await pagesOf('read', JSON.stringify({ ids, bytes: 2 ** 24 }))) + (await pagesOf('relay', argumentOf(ids)));
  }
  return { schema, fill, pagesPerStep };
}

describeDatabase('a step of the relay', () => {
  let small: number;
  beforeAll(async () => {
    const { fill, pagesPerStep } = await newTables();
    await fill(FEW);
    small = await pagesPerStep();
  });

  it('costs about the same with a long backlog', async () => {
    const { fill, pagesPerStep } = await newTables();
    await fill(MANY);
    expect(await pagesPerStep()).toBeLessThan(1.5 * small);
  });

  it('costs about the same with many scheduled for later', async () => {
    const { schema, fill, pagesPerStep } = await newTables();
    await pool.query(`INSERT INTO ${schema}.scheduled (message_id, envelope, body, due_at)
      SELECT n, '{}', 'body', now() + interval '1 day' FROM generate_series(1, ${MANY}) n`);
    await fill(FEW);
    expect(await pagesPerStep()).toBeLessThan(1.5 * small);
  });

  it('costs about the same behind a failed key with many messages', async () => {
    const { fill, pagesPerStep } = await newTables();
    await fill(1, `'blocked'`, 'failed');
    await fill(MANY, `'blocked'`);
    await fill(FEW);
    expect(await pagesPerStep()).toBeLessThan(1.5 * small);
  });

  it('passes the deleted rows that an old snapshot keeps, at less than a page for twenty', async () => {
    const { schema, fill, pagesPerStep } = await newTables();
    await fill(MANY + FEW);
    await inTransaction(async (reader) => {
      await reader.query('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1');
      await pool.query(`DELETE FROM ${schema}.outbox WHERE id <= ${MANY}`);
      expect((await pagesPerStep()) - small).toBeLessThan(MANY / 20);
    });
  });
});
