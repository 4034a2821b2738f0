/** `nestjs-amqp-kit/outbox`: a transactional outbox and inbox on PostgreSQL. */
export { drizzle } from './adapters/drizzle.js';
export { knex } from './adapters/knex.js';
export { kysely } from './adapters/kysely.js';
export { mikroOrm } from './adapters/mikro-orm.js';
export { postgres } from './adapters/postgres.js';
export { prisma } from './adapters/prisma.js';
export { typeorm } from './adapters/typeorm.js';
export type { OutboxDatabase, OutboxRows } from './database.js';
export { AmqpTransaction } from './inbox/decorator.js';
export { AmqpOutboxModule } from './module.js';
export type { AmqpOutboxAsyncOptions, AmqpOutboxOptions, OutboxInboxOptions, OutboxRelayOptions } from './options.js';
export { AmqpOutbox, type OutboxReceipt, type OutboxWriter } from './outbox.js';
export type { OutboxFailedMessage, OutboxStats } from './tables/tables.js';
export type { OutboxPublishOptions } from './writer.js';
