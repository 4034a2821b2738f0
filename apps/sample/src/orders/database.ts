import { Logger, Module, type OnApplicationShutdown } from '@nestjs/common';
import { DataSource } from 'typeorm';
import { Booking, Order } from './entities.js';

/** The PostgreSQL at `DATABASE_URL`, or else PGlite in this process. */
export class Database implements OnApplicationShutdown {
  private constructor(
    readonly source: DataSource,
    readonly schema: string,
    private readonly stopServer?: () => Promise<void>,
  ) {}

  static async open(): Promise<Database> {
    const { DATABASE_URL: url, DATABASE_SCHEMA: schema = 'fleet' } = process.env;
    const server = url ? { url, poolSize: 10, stop: undefined } : await startPglite();
    const entities = [Order, Booking];
    const source = new DataSource({ type: 'postgres', url: server.url, poolSize: server.poolSize, schema, entities });
    await source.initialize();
    // An app of your own would have migrations.
    await source.query(`CREATE SCHEMA IF NOT EXISTS ${source.driver.escape(schema)}`);
    await source.synchronize();
    return new Database(source, schema, server.stop);
  }

  async onApplicationShutdown() {
    await this.source.destroy();
    await this.stopServer?.();
  }
}

@Module({ providers: [{ provide: Database, useFactory: () => Database.open() }], exports: [Database] })
export class DatabaseModule {}

/** PGlite is PostgreSQL as WebAssembly. It has one connection, and keeps its data in memory. */
async function startPglite() {
  new Logger(Database.name).warn(
    'DATABASE_URL is not set, so the orders are kept in PGlite, not in a PostgreSQL server.',
  );
  const { PGlite } = await import('@electric-sql/pglite');
  const { PGLiteSocketServer } = await import('@electric-sql/pglite-socket');
  const db = await PGlite.create();
  // The spare connection is for a pool that opens a new one while its last one is still closing.
  const server = new PGLiteSocketServer({ db, host: '127.0.0.1', port: 0, maxConnections: 2 });
  await server.start();
  const stop = () => server.stop().then(() => db.close());
  return { url: `postgres://postgres@${server.getServerConn()}/postgres`, poolSize: 1, stop };
}
