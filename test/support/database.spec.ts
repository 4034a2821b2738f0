import { describeDatabase, inTransaction, pool, uniqueSchema } from './database.js';

describeDatabase('the test database', () => {
  it('keeps what commits, and nothing of what fails', async () => {
    const [kept, undone] = [uniqueSchema(), uniqueSchema()];
    await inTransaction((client) => client.query(`CREATE SCHEMA ${kept}`));
    const failing = inTransaction((client) => client.query(`CREATE SCHEMA ${undone}; SELECT 1 / 0`));
    await expect(failing).rejects.toThrow('division by zero');
    const { rows } = await pool.query('SELECT nspname FROM pg_namespace WHERE nspname = ANY ($1)', [[kept, undone]]);
    expect(rows).toEqual([{ nspname: kept }]);
  });
});
