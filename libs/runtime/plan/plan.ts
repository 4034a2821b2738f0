/** What decorators and options compile into: the wanted state, which the supervisor then keeps true. */
import type { FieldTable } from '../../core/field-value.js';
import type { ExchangeSpec, QueueSpec } from '../../core/topology.js';
import type { Contract } from '../message/contract.js';
import type { HandlerCall, IncomingMessage, Invoke, Reply } from '../message/handler-call.js';
import type { RetryRule } from '../options/flow-options.js';
import type { BatchOptions, SubscribeOptions } from '../options/handler-options.js';
import type { StreamReadOptions } from '../options/stream-options.js';
import type { TopologyMode, TopologyOptions } from '../options/topology-options.js';

/** A handler as discovery or `subscribe()` hands it over. */
export interface HandlerSource {
  /** Unique on its connection. */
  readonly name: string;
  /** Checked against their schema already. */
  readonly options: SubscribeOptions;
  readonly invoke: Invoke;
  /** The same for decorators that are repeated on one method: they count as one handler. */
  readonly method: unknown;
  /** Set for a handler that answers requests. Its failures go to the caller, and are neither retried nor parked. */
  readonly openReply?: (request: IncomingMessage) => Reply;
  /** Set for a handler that gets every message of its queue, and reads the payload from the body by itself. */
  readonly decode?: (call: HandlerCall) => unknown;
  readonly contract?: Contract;
  /** Whether `invoke` calls `parsePayload` itself, because guards must see a payload before the contract's schema does. */
  readonly parsesPayload?: boolean;
  /** An extension's own. `defaults`, `subscriptions` and `consume: false` don't apply, and its queue is used as it is. */
  readonly internal?: boolean;
}

export interface TopologySource {
  /** How errors name it. */
  readonly owner: string;
  readonly options: TopologyOptions;
}

export interface ExchangePlan {
  readonly spec: ExchangeSpec;
  /** Only its name was given: `spec` applies if the broker has no exchange of that name. */
  readonly bare: boolean;
  /** Its own, in place of the connection's. */
  readonly mode?: TopologyMode;
  readonly owner: string;
}

export interface QueueDeclaration {
  /** Identifies it in the plan. The name, unless the queue is temporary. */
  readonly id: string;
  /** How errors name it. */
  readonly label: string;
  readonly spec: QueueSpec;
  readonly role: 'work' | 'side';
  /** If it exists with other arguments, that is no conflict. True of side queues, also of one that a handler reads. */
  readonly usedAsItIs?: boolean;
  /** Its own, in place of the connection's. */
  readonly mode?: TopologyMode;
  readonly owner: string;
}

export interface BindingPlan {
  readonly source: string;
  /** An exchange's name or a queue's id. */
  readonly destination: string;
  readonly destinationType: 'queue' | 'exchange';
  /** As the user wrote them, params included. The default depends on the exchange's type. */
  readonly keys: readonly string[] | undefined;
  readonly hasMatch: boolean;
  /** The binding's arguments, `match` among them. */
  readonly table: FieldTable;
  readonly owner: string;
}

/** A part of the topology that can be declared by itself. */
export interface TopologySlice {
  readonly exchanges: readonly ExchangePlan[];
  readonly queues: readonly QueueDeclaration[];
  readonly bindings: readonly BindingPlan[];
  /** In a consumer's slice: the id of its queue. */
  readonly consumes?: string;
}

export interface FailurePlan {
  readonly delaysMs: readonly number[];
  readonly when: ((error: unknown) => boolean) | undefined;
  readonly rules: readonly RetryRule[];
  readonly inPlace: boolean;
  /** The delays of its retry queues. None if it retries in place. */
  readonly queueDelaysMs: readonly number[];
  /** What becomes of a message that has failed for good. `reject` leaves it to the broker's dead-letter exchange. */
  readonly end: 'park' | 'reject' | 'discard' | 'answer' | 'stop';
}

/** Its `options` lie over the connection's `defaults`. */
export interface HandlerPlan extends HandlerSource {
  readonly binding: BindingPlan | undefined;
  /** Whether it gets the messages that match no binding of its queue. */
  readonly takesRest: boolean;
  readonly concurrency: number;
  readonly batch: BatchOptions | undefined;
  readonly failure: FailurePlan;
}

/** One queue, its one consumer, and all that it needs. */
export interface QueuePlan {
  /** The queue's id, and on a stream the handler's name too: each handler is a reader of its own. */
  readonly id: string;
  /** Set if and only if the queue is a stream. */
  readonly stream: StreamReadOptions | undefined;
  readonly queue: QueueDeclaration;
  readonly handlers: readonly HandlerPlan[];
  /** The handler whose failure options apply to a message that matches none. */
  readonly defaultHandler: HandlerPlan;
  readonly slice: TopologySlice;
  /** The side queues that are declared at their first use, and so are not in `slice`. */
  readonly onDemand: readonly QueueDeclaration[];
  readonly enabled: boolean;
  readonly prefetch: number;
  readonly exclusive: boolean | undefined;
  readonly priority: number | undefined;
  readonly consumerTag: string | undefined;
  /** Whether messages must start in the order of the queue, across pauses and replicas too. */
  readonly keepsOrder: boolean;
  /** The broker closes a channel on which a message has been unsettled for this long. */
  readonly consumerTimeoutMs: number;
  readonly redelivery: RedeliveryPlan;
}

/** How to tell a message that kills its consumer from its neighbours, and keep all of them from the delivery limit. */
export interface RedeliveryPlan {
  /** A quorum queue deletes a message that comes back after this many redeliveries. */
  readonly deliveryLimit: number;
  /** How often a message may come back before it is parked. */
  readonly max: number;
  /** From this count on, messages run one at a time. */
  readonly suspectFrom: number;
  /** Whether a message may be moved to the back of the queue, by a copy that carries its count. */
  readonly requeues: boolean;
  /** From this count of the broker's, it is moved there at once. `Infinity` if it must not be. */
  readonly requeueFrom: number;
  /** From this count of the broker's, it is parked at once, even if it may be a good one. */
  readonly parkFrom: number;
}

export interface Plan {
  /** All that no consumer declares, and every exchange. */
  readonly shared: TopologySlice;
  readonly queues: readonly QueuePlan[];
}
