import { fork, type ChildProcess } from 'node:child_process';
import { connect } from 'nestjs-amqp-kit/client';
import { Pool } from 'pg';
import { isRunning } from '../../../scripts/broker/sandbox.mjs';
import { waitFor } from '../../../scripts/broker/wait.mjs';
import { startPostgres } from '../../../scripts/postgres/index.mjs';
import { startPgBouncer } from '../../../scripts/postgres/pgbouncer.mjs';
import { startApp } from '../../support/app.js';
import { CHILD_ENV, compileProgram } from '../../support/compile.js';
import { range } from '../../support/handlers.js';
import { startBroker } from '../../support/private-broker.js';
import { temporaryFolder } from '../../support/temporary-folder.js';
import type { Fault, Settings } from './replica.js';

const [TRANSFERS, ACCOUNTS] = [20_000, 200];
const SERVICES = ['debit', 'credit'] as const;
const transfers = range(TRANSFERS).map((id) => ({
  id,
  from: (id * 7) % ACCOUNTS,
  to: (id >> 2) % ACCOUNTS,
  amount: 1 + (id % 97),
}));

const folder = temporaryFolder();
const until = (condition: () => unknown, what: string) => waitFor(condition, what, 120_000, 200);
const cleanUps: (() => unknown)[] = [];
let program: string;

beforeAll(() => void (program = compileProgram(folder, 'test/outbox-suite/chaos/replica')));
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
});

class Replica {
  process!: ChildProcess;
  heard: any[] = [];

  constructor(readonly settings: Settings) {
    cleanUps.push(() => this.process?.kill('SIGKILL'));
  }

  async start(): Promise<void> {
    this.heard = [];
    this.process = fork(program, [JSON.stringify(this.settings)], { env: CHILD_ENV, execArgv: [] });
    this.process.on('message', (message) => this.heard.push(message));
    await until(() => this.heard.includes('booted') || !isRunning(this.process), 'a replica to boot');
    expect(this.heard).toEqual(['booted']);
  }

  async arm(fault: Fault): Promise<void> {
    this.heard = [];
    if (isRunning(this.process)) this.process.send(fault, () => undefined);
    await until(() => this.heard.includes(fault) || !isRunning(this.process), 'a replica to be armed');
  }

  async restartOnceKilled(): Promise<void> {
    await until(() => !isRunning(this.process), 'a replica to die');
    expect(this.process.signalCode).toBe('SIGKILL');
    await this.start();
  }
}

it.each(['directly', 'through PgBouncer'])(
  'applies each of 20,000 transfers once through every fault, %s',
  async (route) => {
    const closing = <T extends { close(): unknown }>(server: T) => (cleanUps.push(() => server.close()), server);
    const [broker, postgres] = await Promise.all([startBroker().then(closing), startPostgres().then(closing)]);
    const databaseUrl = route === 'directly' ? postgres.url : closing(await startPgBouncer(postgres.url)).url;
    const pool = new Pool({ connectionString: postgres.url, max: 1 }).on('error', () => undefined);
    cleanUps.push(() => pool.end());
    const rowsOf = async (sql: string) => (await pool.query(sql)).rows;
    const count = async (table: string) => (await rowsOf(`SELECT count(*)::integer FROM ${table}`))[0].count;
    for (const service of SERVICES) {
      await pool.query(`CREATE SCHEMA ${service}; CREATE TABLE ${service}.entries (transfer integer);
      CREATE TABLE ${service}.accounts (id integer PRIMARY KEY, balance integer DEFAULT 0, version integer DEFAULT 0);
      INSERT INTO ${service}.accounts SELECT generate_series(0, ${ACCOUNTS - 1})`);
    }

    // The queue `audit` has no consumer until the end, so it keeps the events as they arrived.
    const bindings = SERVICES.map((routingKey) => ({ exchange: 'bank', queue: 'audit', routingKey }));
    const topology = { exchanges: ['bank'], queues: [{ name: 'audit' }], bindings };
    const app = await startApp({ url: broker.url, topology, defaults: { publish: { timeoutMs: 120_000 } } });
    cleanUps.push(() => app.app.close());
    const replicas = SERVICES.flatMap((service) =>
      range(3).map(() => new Replica({ service, url: broker.url, databaseUrl })),
    );
    await Promise.all(replicas.map((replica) => replica.start()));

    let fed = 0;
    /** Sends the next transfers, and every tenth of them twice. */
    const feed = async (length = 2_000) => {
      const slice = transfers.slice(fed, (fed += length));
      const copies = slice.flatMap((transfer) => (transfer.id % 10 === 0 ? [transfer, transfer] : [transfer]));
      const requestOf = (payload: { id: number }) => ({
        exchange: 'bank',
        routingKey: 'transfer',
        payload,
        options: { messageId: `${payload.id}` },
      });
      await app.publisher.publishAll(copies.map(requestOf));
    };
    const queued = async () => (await broker.ctl('list_queues', '--silent', 'name', 'messages')).trim().split('\n');
    /** The deadline is for a standstill, since a slow machine is no fault. */
    const applied = async (wanted: number) => {
      for (let done = 0; done < wanted;) {
        const next = Math.min(wanted, done + 500);
        await until(async () => (done = await count('credit.entries')) >= next, `${next} transfers`).catch(
          async (cause) => {
            throw new Error(`It stands at ${done} transfers, with these queues:\n${(await queued()).join('\n')}`, {
              cause,
            });
          },
        );
      }
    };
    /** Keeps the backlog short, so that the faults are spread over the whole run. */
    const feedUntilBusy = async () => {
      await applied(fed - 2_000);
      const before = await count('credit.entries');
      await feed();
      await until(async () => (await count('credit.entries')) > before + 100, 'transfers to flow');
    };

    const afterCommit = [replicas[0], replicas[3]];
    await Promise.all(afterCommit.map((victim) => victim.arm('die after a commit')));
    await feed();
    await Promise.all(afterCommit.map((victim) => victim.restartOnceKilled()));

    // Any of a service's replicas may be the one that relays, so all are armed until one has met the fault.
    for (const group of [replicas.slice(0, 3), replicas.slice(3)]) {
      const armAll = (fault: Fault) => Promise.all(group.map((replica) => replica.arm(fault)));
      const dead = () => group.filter((replica) => !isRunning(replica.process));
      await applied(fed - 2_000);
      await armAll('die before a delete');
      const feeding = feed();
      await until(() => dead().length > 0, 'a relay to die');
      await armAll('none');
      await Promise.all([feeding, ...dead().map((victim) => victim.restartOnceKilled())]);

      await armAll('freeze with the lease');
      const feedingMore = feed();
      const frozenAs = () => group.flatMap(({ heard }) => heard.flatMap((message) => message.frozenAs ?? []));
      await until(() => frozenAs().length > 0, 'a relay to freeze');
      const [first] = frozenAs();
      for (const replica of group) replica.process.send('none');
      const holder = async () => (await rowsOf(`SELECT holder FROM ${group[0].settings.service}.lease`))[0].holder;
      await until(async () => (await holder()) !== first, 'its lease to pass');
      const thawAll = () => group.every((replica) => replica.process.kill('SIGCONT') && replica.heard.includes('none'));
      await Promise.all([feedingMore, until(thawAll, 'the replicas to wake')]);
    }

    await feedUntilBusy();
    await postgres.crash();
    await postgres.start();

    await feedUntilBusy();
    await broker.kill();
    await broker.start();

    await feedUntilBusy();
    const victims = [replicas[0], replicas[1], replicas[4]];
    for (const victim of victims) victim.process.kill('SIGKILL');
    await Promise.all(victims.map((victim) => victim.restartOnceKilled()));

    await feed(TRANSFERS - fed);
    await applied(TRANSFERS);
    await until(async () => (await queued()).every((line) => /^audit\t|\t0$/.test(line)), 'the queues to be empty');
    await until(
      async () => (await count('debit.outbox')) + (await count('credit.outbox')) === 0,
      'the tables to be empty',
    );
    expect(replicas.filter((replica) => !isRunning(replica.process))).toEqual([]);

    for (const service of SERVICES) {
      const balances = range(ACCOUNTS).map(() => 0);
      for (const { from, to, amount } of transfers)
        balances[service === 'debit' ? from : to] += service === 'debit' ? -amount : amount;
      const entries = await rowsOf(
        `SELECT count(*)::integer AS all, count(DISTINCT transfer)::integer AS distinct FROM ${service}.entries`,
      );
      expect(entries).toEqual([{ all: TRANSFERS, distinct: TRANSFERS }]);
      expect(
        (await rowsOf(`SELECT balance FROM ${service}.accounts ORDER BY id`)).map(({ balance }) => balance),
      ).toEqual(balances);
    }

    const versions = new Map<string, number>();
    const audit = { first: 0, again: 0, early: [] as unknown[] };
    // Not through a handler, which would move what a crashed broker marks as redelivered to the back of the queue.
    const channel = await closing(await connect(broker.url)).channel();
    const check = ({ account, version }: any) => {
      const last = versions.get(account) ?? 0;
      if (version > last + 1) audit.early.push({ account, version, last });
      audit[version > last ? 'first' : 'again']++;
      versions.set(account, Math.max(last, version));
    };
    await channel.consume('audit', ({ body }) => check(JSON.parse(body.toString())), { noAck: true });
    await until(() => audit.first === 2 * TRANSFERS || audit.early.length > 0, 'every event');
    expect(audit.early.slice(0, 10)).toEqual([]);
    // The relays that died before a delete must have caused some.
    expect(audit.again).toBeGreaterThan(0);
  },
  900_000,
);
