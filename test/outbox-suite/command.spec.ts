import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { freePort } from '../../scripts/broker/ports.mjs';
import { startOutbox } from '../outbox/scene.js';
import { compileProgram } from '../support/compile.js';
import { databaseUrl, describeDatabase, pool, uniqueSchema } from '../support/database.js';
import { temporaryFolder } from '../support/temporary-folder.js';

const folder = temporaryFolder();

describeDatabase('the outbox commands', () => {
  let program: string;
  beforeAll(() => void (program = compileProgram(folder, 'libs/cli/main')));

  /** The program finds no package but through `cwd`, so it also shows that these commands need no Nest. */
  function kit(args: string[], DATABASE_URL = databaseUrl, cwd = join(__dirname, '../..')) {
    return spawnSync(process.execPath, [program, 'outbox', ...args], { cwd, env: { DATABASE_URL }, encoding: 'utf8' });
  }

  it('prints SQL on which an app runs that must not migrate', async () => {
    const schema = uniqueSchema(`'"$1?`);
    await pool.query(kit(['sql', '--schema', schema], '', folder).stdout);
    const app = await startOutbox({ schema, migrate: false });
    await app.send(1, { orderKey: 'a' });
    await app.outbox.flush();
    expect(app.arrived()).toEqual([1]);
  });

  it('shows failed messages, and retries one or all', async () => {
    const app = await startOutbox({ relay: { retryDelaysMs: [] } });
    for (const messageId of ['a', 'b\u001b[2J', 'c']) await app.send(1, { messageId }, 'missing');
    await expect(app.outbox.flush()).rejects.toThrow('failed messages');
    await app.app.close();
    const run = (...args: string[]) => kit([...args, '--schema', app.schema]).stdout;

    expect(run('status')).toMatch(/Failed: +3\n[^]*b\\u001b\[2J .* 1 attempt\n {2}UNROUTABLE/);
    expect(run('retry', '--id', 'a')).toBe('Retrying 1 failed message.\n');
    const status = JSON.parse(run('status', '--json', '--limit', '1'));
    expect(status).toMatchObject({ pending: 1, failed: 2, failedMessages: [{ routingKey: 'missing' }] });
    expect(JSON.parse(run('retry', '--all', '--json'))).toEqual({ retried: 2 });
  });

  it('says what is wrong, and never shows a password', async () => {
    const closed = `postgres://app:s3cret@127.0.0.1:${await freePort()}/app`;
    for (const [run, status, text] of [
      [kit(['retry']), 2, 'either --id or --all'],
      [kit(['status', closed]), 2, 'takes no operand'],
      [kit(['status'], ''), 2, 'DATABASE_URL'],
      [kit(['status'], 'app:s3cret'), 2, 'must start with postgres://'],
      [kit(['status'], closed, folder), 2, 'needs the package pg'],
      [kit(['status'], closed), 4, 'ECONNREFUSED'],
      [kit(['status', '--schema', uniqueSchema()]), 4, 'are missing'],
    ] as const) {
      expect(run).toMatchObject({ status, stderr: expect.stringContaining(text) });
      expect(run.stderr).not.toContain('s3cret');
    }
  });
});
