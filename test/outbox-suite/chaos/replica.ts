/**
 * One replica of a bank's service, as a process. `debit` takes a transfer's amount from one account, and `credit` gives it
 * to another. Each tells of it with an event that is numbered for its account. The parent names a fault for it to meet.
 */
import 'reflect-metadata';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Pool, type PoolClient } from 'pg';
import { AmqpModule, AmqpSubscribe, type AmqpContext } from '../../../libs/nest/index.js';
import { AmqpOutbox, AmqpOutboxModule, postgres, type OutboxDatabase } from '../../../libs/outbox/index.js';

export interface Settings {
  service: 'debit' | 'credit';
  url: string;
  databaseUrl: string;
}
export type Fault = 'none' | 'die after a commit' | 'die before a delete' | 'freeze with the lease';

const { service, url, databaseUrl } = JSON.parse(process.argv[2]) as Settings;
const pool = new Pool({ connectionString: databaseUrl, connectionTimeoutMillis: 5_000, max: 8 }).on(
  'error',
  () => undefined,
);
const real = postgres(pool);
/** Transactions whose handler has run, unlike a duplicate's. */
const applied = new WeakSet<object>();
let fault: Fault = 'none';
let holder: string | undefined;

const database: OutboxDatabase<PoolClient> = {
  ...real,
  async transaction(work) {
    let handle!: PoolClient;
    const result = await real.transaction((client) => work((handle = client)));
    if (fault === 'die after a commit' && applied.has(handle)) process.kill(process.pid, 'SIGKILL');
    return result;
  },
  async query(sql, parameter) {
    const step = sql.includes('.relay(') ? JSON.parse(parameter!) : undefined;
    if (fault === 'die before a delete' && step && step.confirmed !== '{}') process.kill(process.pid, 'SIGKILL');
    const rows = await real.query(sql, parameter);
    holder = step?.holder ?? holder;
    if (fault === 'freeze with the lease' && sql.includes('.read(') && rows.length > 0) {
      fault = 'none';
      await new Promise((sent) => process.send!({ frozenAs: holder }, sent));
      process.kill(process.pid, 'SIGSTOP');
    }
    return rows;
  },
};

@Injectable()
class Accounts {
  constructor(private readonly outbox: AmqpOutbox<PoolClient>) {}

  @AmqpSubscribe({
    exchange: 'bank',
    routingKey: service === 'debit' ? 'transfer' : 'debit',
    queue: service,
    inbox: true,
    retry: { delaysMs: Array(500).fill(250), inPlace: true },
  })
  async apply({ id, from, to, amount }: Record<string, number>, context: AmqpContext) {
    const client = context.transaction as PoolClient;
    const [account, change] = service === 'debit' ? [from, -amount] : [to, amount];
    const { rows } = await client.query(
      `WITH entry AS (INSERT INTO ${service}.entries VALUES ($3))
       UPDATE ${service}.accounts SET balance = balance + $2, version = version + 1 WHERE id = $1 RETURNING version`,
      [account, change, id],
    );
    const event = { id, to, amount, account: `${service} ${account}`, version: rows[0].version };
    await this.outbox.in(client).publish('bank', service, event, { orderKey: account });
    applied.add(client);
  }
}

@Module({
  imports: [
    AmqpModule.forRoot({ url }),
    AmqpOutboxModule.forRoot({ database, schema: service, relay: { leaseMs: 1_500 } }),
  ],
  providers: [Accounts],
})
class ReplicaModule {}

process.on('disconnect', () => process.exit());
process.on('message', (next: Fault) => {
  fault = next;
  process.send!(next);
});
void NestFactory.createApplicationContext(ReplicaModule, { logger: false, abortOnError: false }).then(() =>
  process.send!('booted'),
);
