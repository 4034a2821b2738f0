import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { freePort, isListening, LOOPBACK } from '../broker/ports.mjs';
import { Sandbox } from '../broker/sandbox.mjs';
import { waitFor } from '../broker/wait.mjs';
import { unprivilegedUser } from './index.mjs';

/** A private PgBouncer in transaction mode, in front of the database at `target`. Resolves with `{ url, close }`. */
export async function startPgBouncer(target) {
  const url = new URL(target);
  const sandbox = new Sandbox();
  try {
    const port = await freePort();
    const [config, users, logFile] = ['pgbouncer.ini', 'users', 'log'].map((name) => join(sandbox.folder, name));
    const lines = [
      '[databases]',
      `* = host=${url.hostname} port=${url.port}`,
      '[pgbouncer]',
      `listen_addr = ${LOOPBACK}`,
      `listen_port = ${port}`,
      'unix_socket_dir =',
      'auth_type = scram-sha-256',
      `auth_file = ${users}`,
      'pool_mode = transaction',
      'default_pool_size = 40',
      'server_round_robin = 1',
      'server_login_retry = 1',
    ];
    writeFileSync(config, `${lines.join('\n')}\n`);
    writeFileSync(users, `"${url.username}" "${url.password}"\n`);
    // Debian puts it where only root's PATH looks.
    const env = { PATH: `${process.env.PATH}${delimiter}/usr/sbin` };
    sandbox.spawn('pgbouncer', [config], { env, logFile, ...unprivilegedUser(sandbox) });
    await waitFor(() => isListening(port), 'PgBouncer to start', 10_000);
    url.port = String(port);
    return { url: url.href, close: () => sandbox.close() };
  } catch (error) {
    await sandbox.close();
    throw error;
  }
}
