/** Debian's Proton is built without Cyrus SASL, so Cyrus answers for a listener built on rhea. */
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { Listener } from '../amqp10/listener.js';
import { startApp } from '../support/app.js';
import { temporaryFolder } from '../support/temporary-folder.js';
import { python } from './python.js';

const SASL_OK = 0;
const SASL_CONTINUE = 1;

describe('SCRAM-SHA-256, against Cyrus SASL', () => {
  const folder = temporaryFolder();
  const listener = new Listener();
  const logIn = (password: string) =>
    startApp({ url: listener.url, driver: amqp10(), mechanism: 'SCRAM-SHA-256', username: 'app', password });

  function cyrusMechanism() {
    const cyrus = python('cyrus.py', [], { SASL_CONF_PATH: folder });
    const step = async (response: Buffer) => {
      const [status, challenge] = (await cyrus.ask(response.toString('hex'))).split(' ');
      if (Number(status) !== SASL_CONTINUE) mechanism.outcome = Number(status) === SASL_OK;
      return Buffer.from(challenge, 'hex');
    };
    const mechanism = { outcome: undefined as boolean | undefined, start: step, step };
    return mechanism;
  }

  beforeAll(() => {
    const database = join(folder, 'users.db');
    const env = { PATH: `${process.env.PATH}:/usr/sbin` };
    execFileSync('saslpasswd2', ['-c', '-p', '-f', database, '-u', 'test', 'app'], {
      input: 's3cret',
      env,
      timeout: 20_000,
    });
    writeFileSync(join(folder, 'listener.conf'), `sasldb_path: ${database}\n`);
    return listener.start({ 'SCRAM-SHA-256': cyrusMechanism });
  });
  afterAll(() => listener.close());

  it('logs in', async () => {
    const { connection } = await logIn('s3cret');

    expect([connection.status, listener.opens.length]).toEqual(['ready', 1]);
  });

  it('is refused a wrong password', async () => {
    await expect(logIn('wrong')).rejects.toThrow('refused the credentials');
  });
});
