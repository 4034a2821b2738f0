import type { FactoryProvider, ModuleMetadata } from '@nestjs/common';
import { implementing } from '../core/implementing.js';
import {
  array,
  boolean,
  callback,
  integer,
  MAX_TIMER_MS,
  object,
  optional,
  parse,
  text,
  timeoutMs,
} from '../core/schema.js';
import { DEFAULT_CONNECTION } from '../nest/options.js';
import type { OutboxDatabase } from './database.js';
import { DEFAULT_SCHEMA, schemaName } from './tables/migrations.js';

/** How this replica sends what is in the outbox. */
export interface OutboxRelayOptions {
  /** With false it only writes, and another process relays. Default: true. */
  enabled?: boolean;
  /** How many messages it reads at a time. Default: 1,000. */
  batchSize?: number;
  /** How often it looks for messages that other processes wrote, or that have become due. Default: 200. */
  pollMs?: number;
  /** How long the others wait for a relay that died or froze in the middle of its work. Default: 10,000. */
  leaseMs?: number;
  /** The wait before each further attempt at a message that the broker refuses. Default: 1 s, 10 s, 60 s. */
  retryDelaysMs?: readonly number[];
}

/** What all handlers with `inbox` share. */
export interface OutboxInboxOptions {
  /** How long a handled id is remembered. Default: 7 days. */
  retentionMs?: number;
  /** How many handlers have a transaction at once. Default: two less than the pool has connections, and at least 1. */
  maxTransactions?: number;
}

/** For `AmqpOutboxModule.forRoot`. They are checked at boot. */
export interface AmqpOutboxOptions {
  /** An adapter, such as `postgres(pool)`. */
  database: OutboxDatabase;
  /** The AMQP connection that the outbox sends on. Default: `'default'`. */
  connection?: string;
  /** Holds the tables. Replicas of one service share it, and other services need their own. Default: `'amqp_kit'`. */
  schema?: string;
  /** Create or upgrade the tables at boot. With false they are only verified. Default: true. */
  migrate?: boolean;
  /** Gives the current transaction, so that `outbox.publish(…)` needs no `in`. */
  ambient?: () => unknown;
  relay?: OutboxRelayOptions;
  inbox?: OutboxInboxOptions;
}

/** For `AmqpOutboxModule.forRootAsync`. */
export interface AmqpOutboxAsyncOptions extends Pick<ModuleMetadata, 'imports'> {
  /** The providers that `useFactory` gets. */
  inject?: FactoryProvider['inject'];
  /** Makes the options, and may be async. */
  useFactory: FactoryProvider<AmqpOutboxOptions>['useFactory'];
}

const DAY_MS = 86_400_000;
export const MAX_PERIOD_MS = 36_500 * DAY_MS;

const outboxOptions = object<AmqpOutboxOptions>({
  database: implementing<OutboxDatabase>('query', 'queryIn', 'transaction'),
  connection: optional(text),
  schema: optional(schemaName),
  migrate: optional(boolean),
  ambient: optional(callback()),
  relay: optional(
    object<OutboxRelayOptions>({
      enabled: optional(boolean),
      batchSize: optional(integer(1, 10_000)),
      pollMs: optional(timeoutMs),
      leaseMs: optional(integer(100, MAX_TIMER_MS)),
      retryDelaysMs: optional(array(integer(0, MAX_TIMER_MS))),
    }),
  ),
  inbox: optional(
    object<OutboxInboxOptions>({
      retentionMs: optional(integer(1, MAX_PERIOD_MS)),
      maxTransactions: optional(integer(1)),
    }),
  ),
});

/** Throws `CONFIG_INVALID`. */
export function resolveOptions(given: unknown) {
  const options = parse(outboxOptions, given, 'Invalid AmqpOutboxModule options');
  const relay = {
    enabled: true,
    batchSize: 1_000,
    pollMs: 200,
    leaseMs: 10_000,
    retryDelaysMs: [1_000, 10_000, 60_000],
  };
  // One connection is left for the relay, and one for what handlers do outside their transactions.
  const maxTransactions = Math.max(1, (options.database.poolSize ?? 10) - 2);
  return {
    connection: DEFAULT_CONNECTION,
    schema: DEFAULT_SCHEMA,
    migrate: true,
    ...options,
    relay: { ...relay, ...options.relay },
    inbox: { retentionMs: 7 * DAY_MS, maxTransactions, ...options.inbox },
  };
}
