/** What a step of the relay costs, counted in pages of the database, which a busy machine doesn't change. */
import { startOutbox } from '../outbox/scene.js';
import { describeDatabase, inTransaction, pool } from '../support/database.js';

const BATCH = 1_000;

async function newTables() {
  const { schema, app } = await startOutbox({ relay: { enabled: false } });
  await app.close();
  await pool.query(
    `ALTER TABLE ${schema}.outbox SET (autovacuum_enabled = false), DISABLE TRIGGER number_at_commit; ANALYZE ${schema}.outbox`,
  );
  const fill = (count: number, key = `(n % ${BATCH})::text`, state = 'ready') =>
    pool.query(`INSERT INTO ${schema}.outbox (message_id, order_key, envelope, body, state)
      SELECT n, ${key}, '{}', 'body', '${state}' FROM generate_series(1, ${count}) n`);
  const argumentOf = (confirmed: string[]) =>
    JSON.stringify({
      holder: 'me',
      renews: false,
      confirmed: `{${confirmed}}`,
      taken: '{}',
      failures: [],
      limit: BATCH,
      bytes: 2 ** 24,
      leaseMs: 1,
    });
  const step = async (confirmed: string[] = []) =>
    JSON.parse((await pool.query(`SELECT ${schema}.relay($1) AS result`, [argumentOf(confirmed)])).rows[0].result);

  /** Of a step that deletes one batch and reads the next. */
  async function pagesPerStep(): Promise<number> {
    let first = await step();
    while (!first.rows) first = await step();
    const ids = (taken: { rows: string[][] }) => taken.rows.map(([id]) => id);
    const explain = `EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT ${schema}.relay($1)`;
    const { rows } = await pool.query(explain, [argumentOf(ids(await step(ids(first))))]);
    const [{ Plan: plan }] = rows[0]['QUERY PLAN'];
    return plan['Shared Hit Blocks'] + plan['Shared Read Blocks'];
  }
  return { schema, fill, pagesPerStep };
}

describeDatabase('a step of the relay', () => {
  let small: number;
  beforeAll(async () => {
    const { fill, pagesPerStep } = await newTables();
    await fill(10_000);
    small = await pagesPerStep();
  });
  const expectLikeSmall = (pages: number) => {
    console.info(expect.getState().currentTestName, pages, small); // MEASURE
    expect(pages).toBeLessThan(1.5 * small);
  };

  it('costs about the same with a backlog of a million', async () => {
    const { fill, pagesPerStep } = await newTables();
    await fill(1_000_000);
    expectLikeSmall(await pagesPerStep());
  });

  it('costs about the same with a million scheduled for later', async () => {
    const { schema, fill, pagesPerStep } = await newTables();
    await pool.query(`INSERT INTO ${schema}.scheduled (message_id, envelope, body, due_at)
      SELECT n, '{}', 'body', now() + interval '1 day' FROM generate_series(1, 1000000) n`);
    await fill(10_000);
    expectLikeSmall(await pagesPerStep());
  });

  it('costs about the same behind a failed key with 100,000 messages', async () => {
    const { fill, pagesPerStep } = await newTables();
    await fill(1, `'blocked'`, 'failed');
    await fill(100_000, `'blocked'`);
    await fill(10_000);
    expectLikeSmall(await pagesPerStep());
  });

  it('passes the 100,000 deleted rows that an old snapshot keeps, at less than a page for twenty', async () => {
    const { schema, fill, pagesPerStep } = await newTables();
    await fill(110_000);
    await inTransaction(async (reader) => {
      await reader.query('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1');
      await pool.query(`DELETE FROM ${schema}.outbox WHERE id <= 100000`);
      const pages = await pagesPerStep();
      console.info('snapshot', pages, small); // MEASURE
      expect(pages - small).toBeLessThan(100_000 / 20);
    });
  });
});
