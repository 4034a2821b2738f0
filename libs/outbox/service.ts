import { invalidConfig } from '../core/errors.js';
import type { ExtensionSource } from '../nest/registry.js';
import type { AddedExtension, Runtime } from '../runtime/index.js';
import { setBacklog } from './backlog.js';
import { inbox } from './inbox/inbox.js';
import { Slots } from './inbox/slots.js';
import type { resolveOptions } from './options.js';
import { Relay } from './relay/relay.js';
import { Tables } from './tables/tables.js';
import { Upkeep } from './upkeep.js';
import { Writer } from './writer.js';

/** Wires one app's outbox and inbox together, and to its connections. */
export class OutboxService implements ExtensionSource {
  readonly owner = 'AmqpOutboxModule';
  readonly connection: string;
  readonly tables: Tables;
  readonly writer: Writer;
  relay: Relay | undefined;
  upkeep: Upkeep | undefined;

  readonly #slots: Slots;
  #runtime: Runtime | undefined;

  constructor(readonly options: ReturnType<typeof resolveOptions>) {
    this.connection = options.connection;
    this.tables = new Tables(options.database, options.schema, options.migrate);
    this.writer = new Writer(
      this.tables,
      () => this.runtime,
      (messageId) => this.relay?.expect(messageId),
    );
    this.#slots = new Slots(options.inbox.maxTransactions);
  }

  get runtime(): Runtime {
    if (this.#runtime) return this.#runtime;
    throw invalidConfig(`The outbox can't be used before the app has started; use it from onModuleInit on`);
  }

  extensionsFor(runtime: Runtime, isOwnConnection: boolean): AddedExtension[] {
    const { tables, writer } = this;
    const receiving = inbox({ tables, writer, slots: this.#slots, onCommitted: () => this.relay?.wake() });
    return isOwnConnection ? [receiving, this.#sending(runtime)] : [receiving];
  }

  #sending(runtime: Runtime): AddedExtension {
    const { tables, options } = this;
    const upkeep = (this.upkeep = new Upkeep(tables, runtime.env, options.inbox.retentionMs));
    if (options.relay.enabled) this.relay = new Relay(tables, runtime, options.relay, () => upkeep.refresh());
    this.#runtime = runtime;
    setBacklog(runtime, {
      writes: () => this.writer.writes,
      look: () => tables.backlog(),
      advance: (ms) => tables.advance(ms),
      wakeRelay: () => {
        this.relay?.wake();
        return this.relay?.canSend ?? false;
      },
    });
    return {
      start: () => {
        upkeep.start();
        this.relay?.start();
      },
      inspectConnection: () => upkeep.inspect(),
      drain: async (leftMs) => void (await Promise.all([this.relay?.drain(leftMs), upkeep.stop()])),
    };
  }
}
