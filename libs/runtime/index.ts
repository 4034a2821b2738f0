/** The only way into the runtime: all that `nest`, `testing` and `cli` may import. It is not public API. */
export {
  PARK_REASONS,
  predicateOf,
  type DeadLetter,
  type DeadLetterCriteria,
  type DeadLetterFilter,
} from './admin/dead-letter.js';
export { DeadLetters, DEFAULT_LIST_LIMIT, type DeadLetterSelection } from './admin/dead-letters.js';
export type { SweepWatch } from './admin/sweep.js';
export { fetchCredentials, type Credentials } from './connection/credentials.js';
export { INVALID_SETUP } from './consuming/consumers.js';
export { JobContext } from './consuming/delivery-attempt.js';
export { QueueConsumer, type SubscriptionState } from './consuming/queue-consumer.js';
export { Settler } from './consuming/settler.js';
export { HealthState, type ConnectionStatus, type SubscriptionStats } from './health.js';
export { Bodies, type Codec } from './message/bodies.js';
export { readBodyFormat } from './message/body-format.js';
export { DEFAULT_TIMEOUT_MS } from './message/message-factory.js';
export { deadQueueName, HEADER, type ParkReason } from './message/stored-format.js';
export type { MessageInfo, Transformer } from './message/transformers.js';
export { describeError, Unprocessable } from './message/unprocessable.js';
export { andThen, check, inTime, limitUnchecked, type Checked, type Eventually } from './middleware/contracts/check.js';
export { AmqpContext } from './options/context.js';
export {
  overridesShape,
  rpcOptions,
  subscribeOptions,
  type BatchOptions,
  type RetryOptions,
  type RpcOptions,
  type SubscribeOptions,
  type SubscriptionOverrides,
} from './options/handler-options.js';
export type { PublishOptions } from './options/publish-options.js';
export { runtimeShape, type RuntimeOptions, type TopologyMode } from './options/runtime-options.js';
export type { StreamReadOptions } from './options/stream-options.js';
export {
  exchange,
  MAX_NAME_BYTES,
  name,
  queue,
  shortText,
  topologyShape,
  type BindingOptions,
  type ExchangeOptions,
  type QueueOptions,
  type TopologyOptions,
} from './options/topology-options.js';
export { checkBinding, ExchangeTypes, keysOf, planBinding } from './plan/bindings.js';
export type {
  BindingPlan,
  Contract,
  ExchangePlan,
  HandlerPlan,
  HandlerSource,
  Invoke,
  Plan,
  QueueDeclaration,
  QueuePlan,
  TopologySlice,
} from './plan/plan.js';
export {
  BulkPublish,
  PublishAllError,
  type Outlet,
  type PublishAllOptions,
  type PublishAllResult,
  type PublishFailure,
  type PublishOutcome,
  type PublishRequest,
} from './publishing/bulk.js';
export { bufferFull, refused, uncomposable, unfinished } from './publishing/failures.js';
export { destinationOf, PendingPublish } from './publishing/pending-publish.js';
export { sizeOf } from './publishing/publish-buffer.js';
export { Publisher, type PublishConfirm, type PublishListener } from './publishing/publisher.js';
export { PatternTrie } from './routing/pattern-trie.js';
export { align, MANY, ONE, paramOf, parsePattern, withoutParams, wordsOf } from './routing/pattern.js';
export { outOfPlace, RPC_HEADER } from './rpc/headers.js';
export { Caller, type RequestOptions } from './rpc/plain-reader.js';
export { Call, type CallListener } from './rpc/rpc-client.js';
export { Runtime, type ConnectionStats } from './runtime.js';
export { DEFAULT_STARTUP_TIMEOUT_MS, reach } from './startup.js';
export { onAbort } from './support/abort.js';
export { epochMsOf } from './support/clock.js';
export { Fifo } from './support/fifo.js';
export { Log } from './support/log.js';
export { isThenable } from './support/promises.js';
export { withoutUnset } from './support/without-unset.js';
export { adminOf, Declarer } from './topology/declarer.js';
