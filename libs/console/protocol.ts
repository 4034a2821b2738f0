/** The JSON between the server and the page. Both come from one build, so it is not public API. Times are ms since 1970. */

export interface Overview {
  readonly replica: ReplicaView;
  readonly readOnly: boolean;
  /** False under the command, where the handlers run in other processes. */
  readonly inApp: boolean;
  readonly now: number;
  /** When the broker was last asked for all the depths. */
  readonly countedAt: number | undefined;
  /** When the samples in each `Rates` were taken. */
  readonly sampledAt: readonly number[];
  readonly connections: readonly ConnectionView[];
  readonly queues: readonly QueueView[];
  readonly outbox?: Reading<OutboxView>;
  /** Newest first. */
  readonly actions: readonly ActionView[];
}

export interface ReplicaView {
  /** Differs for each process, also where host names and process ids repeat. */
  readonly id: string;
  readonly host: string;
  readonly pid: number;
}

/** An answer of the broker or the database. With neither field, the first one is still awaited. */
export interface Reading<T> {
  readonly value?: T;
  readonly error?: string;
}

export interface ConnectionView {
  readonly name: string;
  readonly status: 'connecting' | 'ready' | 'blocked' | 'recovering' | 'closed';
  /** Whether there is a connection to the broker to count and read on. */
  readonly reachable: boolean;
  readonly broker: string;
  readonly problems: readonly string[];
  readonly notices: readonly string[];
  readonly reconnects: number;
  readonly confirmed: number;
  readonly failed: number;
  readonly buffered: number;
}

export interface QueueRef {
  readonly connection: string;
  /** The queue's name. A temporary queue's changes, so it goes by the id that it has in the plan. */
  readonly queue: string;
}

export interface QueueView extends QueueRef {
  readonly label: string;
  /** Such as `quorum`, `stream` or `temporary`. */
  readonly kind: string | undefined;
  /** Whether it may have a dead queue. */
  readonly parks: boolean;
  readonly depth: Reading<Depth>;
  readonly handlers: readonly HandlerView[];
  /** Which of the two would have an effect on this replica. */
  readonly control: 'pause' | 'resume' | undefined;
  readonly rates: Rates | undefined;
}

export interface Depth {
  readonly ready: number;
  readonly consumers: number;
  readonly retrying: number;
  readonly parked: number;
}

export type Outcome = 'handled' | 'retried' | 'parked';

/** Messages per second, oldest first. The last of each belongs to the last of `sampledAt`. */
export type Rates = Readonly<Record<Outcome, readonly number[]>>;

export interface HandlerView {
  readonly name: string;
  readonly retryDelaysMs: readonly number[];
  readonly concurrency: number;
  readonly stats: HandlerStats | undefined;
}

export interface HandlerStats extends Readonly<Record<Outcome | 'discarded' | 'inFlight', number>> {
  readonly state: 'starting' | 'consuming' | 'recovering' | 'paused' | 'disabled' | 'stopped';
  readonly breaker?: 'closed' | 'open';
  readonly error?: string;
}

export interface OutboxView {
  readonly pending: number;
  readonly scheduled: number;
  readonly failed: number;
  readonly oldestPendingMs: number;
  /** The oldest of the failed ones. */
  readonly rows: readonly OutboxRow[];
}

export interface OutboxRow {
  readonly messageId: string;
  readonly exchange: string;
  readonly routingKey: string;
  readonly orderKey: string | undefined;
  readonly attempts: number;
  readonly error: string;
  readonly failedAt: number;
}

export interface TopologyView {
  readonly connection: string;
  readonly exchanges: readonly { readonly name: string; readonly type: string | undefined }[];
  readonly routes: readonly Route[];
}

/** All bindings from one exchange to one destination. */
export interface Route {
  readonly from: string;
  readonly to: string;
  readonly toType: 'queue' | 'exchange';
  readonly keys: readonly string[];
}

/** A message must meet every entry. */
export interface Filter {
  group?: string;
  fingerprint?: readonly string[];
  error?: string;
  routingKey?: string;
  handler?: string;
  reason?: string;
  messageId?: string;
  newerThanMs?: number;
  olderThanMs?: number;
  /** Leaves out what was parked after this time, and so after the user looked. */
  parkedUntil?: number;
}

export interface Selection extends QueueRef {
  readonly filter: Filter;
  readonly limit?: number;
}

export interface ListRequest extends QueueRef {
  readonly filter: Filter;
  /** From 1. */
  readonly page: number;
}

export interface ReplayRequest extends Selection {
  readonly ratePerSecond?: number;
  readonly edit?: Edit;
}

export interface Edit {
  /** In the form of the message's `BodyView`. */
  readonly body?: string;
  /** `null` removes one. */
  readonly headers?: Readonly<Record<string, string | number | boolean | null>>;
}

export interface Progress {
  readonly read: number;
  readonly total: number | undefined;
  readonly count: number;
}

/** A read of a dead queue answers with JSON Lines: any number of `progress`, and then one of the others. */
export type ReadLine<T> = { readonly progress: Progress } | { readonly result: T } | { readonly error: string };

export interface Listing {
  /** How many match the filter. */
  readonly count: number;
  readonly lastFailedAt: number | undefined;
  /** The largest groups. */
  readonly groups: readonly GroupView[];
  readonly groupCount: number;
  readonly pageSize: number;
  readonly letters: readonly LetterRow[];
}

export interface GroupView {
  readonly id: string | undefined;
  readonly reason: string | undefined;
  readonly handler: string | undefined;
  readonly error: string | undefined;
  readonly count: number;
  readonly firstFailedAt: number | undefined;
  readonly lastFailedAt: number | undefined;
}

export interface LetterRow {
  readonly fingerprint: string;
  readonly messageId: string | undefined;
  readonly routingKey: string;
  readonly reason: string | undefined;
  readonly error: string | undefined;
  readonly attempts: number;
  readonly failedAt: number | undefined;
  readonly preview: string;
}

export interface LetterView extends Omit<LetterRow, 'preview'> {
  readonly exchange: string;
  readonly handler: string | undefined;
  readonly code: string | undefined;
  readonly causes: readonly string[];
  readonly stack: string | undefined;
  readonly body: BodyView;
  readonly properties: readonly Field[];
  readonly headers: readonly Field[];
}

export interface BodyView {
  /** `decoded` is the JSON of what a codec has read, and `bytes` is a hex dump. */
  readonly form: 'json' | 'text' | 'decoded' | 'bytes';
  readonly text: string;
  readonly bytes: number;
  readonly isCut: boolean;
  /** Why it can't be edited. */
  readonly fixedBecause: string | undefined;
}

export interface Field {
  readonly name: string;
  readonly text: string;
  /** Set for a header of the app's own that JSON can express. */
  readonly editable?: string | number | boolean;
  /** Whether this package or the broker wrote it. */
  readonly isBookkeeping?: boolean;
}

export type ActionKind = 'replay' | 'purge' | 'export' | 'pause' | 'resume' | 'retry' | 'discard';

export interface ActionView {
  readonly id: string;
  readonly kind: ActionKind;
  /** Missing for the outbox. */
  readonly target: QueueRef | undefined;
  /** Such as `replay of the parked messages of 'billing'`. */
  readonly title: string;
  readonly detail: string;
  readonly user: string;
  readonly state: 'running' | 'stopping' | 'done' | 'stopped' | 'failed';
  readonly startedAt: number;
  readonly endedAt: number | undefined;
  readonly progress: Progress | undefined;
  /** How many messages it should come to, if that is known. */
  readonly expected: number | undefined;
  readonly error: string | undefined;
}
