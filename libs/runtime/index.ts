/** The only way into the runtime: all that `nest`, `testing` and `cli` may import. It is not public API. */
export { unlessAborted } from './admin/aborting.js';
export {
  PARK_REASONS,
  predicateOf,
  type DeadLetter,
  type DeadLetterCriteria,
  type DeadLetterFilter,
} from './admin/dead-letter.js';
export { DEFAULT_LIST_LIMIT, type DeadLetters } from './admin/dead-letters.js';
export { readDepth, retryQueuesOf, type QueueDepth } from './admin/depth.js';
export type { DeadLetterEdit } from './admin/edit.js';
export type { DeadLetterGroup } from './admin/error-groups.js';
export { exportLineOf } from './admin/export-line.js';
export { readExportLine, type ImportedMessage } from './admin/import-line.js';
export type { QueueDetails, QueueDirectory, QueueMoveProgress, RemovableBinding } from './admin/queue-move.js';
export {
  MIN_RATE_PER_SECOND,
  replayRate,
  type DeadLetterOptions,
  type DeadLetterProgress,
  type DeadLetterSelection,
  type ReplayOptions,
} from './admin/selection.js';
export { fetchCredentials } from './connection/credentials.js';
export { INVALID_SETUP } from './consuming/consumers.js';
export type { QueueConsumer, SubscriptionState } from './consuming/queue-consumer.js';
export { onPublicEvents, type AmqpEvent } from './events/public-events.js';
export type { ConnectionStatus, HealthState, SubscriptionStats } from './health.js';
export { Bodies } from './message/bodies.js';
export { isBookkeeping } from './message/bookkeeping.js';
export { mayBeCompressed } from './message/compression.js';
export { CONTRACT, exchangeNameOf, isContract, routingKeyOf, type Contract } from './message/contract.js';
export { invalidMessage } from './message/errors.js';
export { readPayloads, type HandlerCall, type IncomingMessage, type Invoke } from './message/handler-call.js';
export { afterInflating } from './message/large-replies.js';
export { withLazyPayload } from './message/lazy-payload.js';
export { DEFAULT_TIMEOUT_MS, type ReplyContent } from './message/message-factory.js';
export { newMessageId } from './message/message-id.js';
export { destinationOf, type OutgoingMessage, type ReplyObserver, type Send } from './message/outgoing-message.js';
export { deadQueueName, HEADER, holdingQueueName, isDeadQueueName, type ParkReason } from './message/stored-format.js';
export { causeOf, describeError, stackOf, Unprocessable } from './message/unprocessable.js';
export { checkOutgoing, InvalidPayload, parsePayload } from './middleware/contracts/payloads.js';
export { InvalidReply } from './middleware/contracts/replies.js';
export type { Codec, MessageInfo, Transformer } from './options/body-options.js';
export { AmqpContext } from './options/context.js';
export type { BrokerDelayOptions, DelayOptions } from './options/delay-options.js';
export type { BreakerOptions, RateLimitOptions, RetryRule } from './options/flow-options.js';
export {
  MAX_PREFETCH,
  overridesShape,
  rpcOptions,
  subscribeOptions,
  type BatchOptions,
  type InboxOptions,
  type RetryOptions,
  type RpcOptions,
  type SubscribeOptions,
  type SubscriptionOverrides,
} from './options/handler-options.js';
export type { AmqpHandlerCall, AmqpMiddleware, AmqpOutgoingMessage } from './options/middleware-options.js';
export type { PublishOptions } from './options/publish-options.js';
export { runtimeShape, type Credentials, type RuntimeOptions } from './options/runtime-options.js';
export type { StreamReadOptions } from './options/stream-options.js';
export {
  exchange,
  MAX_NAME_BYTES,
  name,
  queue,
  QUEUE_ARGUMENTS,
  shortText,
  topologyShape,
  type BindingOptions,
  type ExchangeOptions,
  type QueueOptions,
  type TopologyMode,
  type TopologyOptions,
} from './options/topology-options.js';
export { DEFAULT_STARTUP_TIMEOUT_MS, type Environment } from './pipeline/environment.js';
export type { AddedExtension, ConnectionInspection } from './pipeline/extension.js';
export { checkBinding, ExchangeTypes, keysOf, planBinding } from './plan/bindings.js';
export type {
  BindingPlan,
  ExchangePlan,
  HandlerPlan,
  HandlerSource,
  Plan,
  QueueDeclaration,
  QueuePlan,
  TopologySlice,
} from './plan/plan.js';
export { DEFAULT_CONSUMER_TIMEOUT_MS } from './plan/queue-plan.js';
export { DEFAULT_DELIVERY_LIMIT } from './plan/redelivery-plan.js';
export {
  BulkPublish,
  PublishAllError,
  type PublishAllOptions,
  type PublishAllResult,
  type PublishFailure,
  type PublishOutcome,
  type PublishRequest,
  type PublishSource,
} from './publishing/bulk.js';
export type { EncodedMessage, PublishConfirm, Publisher } from './publishing/publisher.js';
export { PatternTrie } from './routing/pattern-trie.js';
export { align, MANY, ONE, paramOf, parsePattern, withoutParams, wordsOf } from './routing/pattern.js';
export { gapBefore, hasNoPayload } from './rpc/headers.js';
export type { PendingRequest, ReplyReader } from './rpc/pending-request.js';
export { plainFormat } from './rpc/plain-format.js';
export { PlainReader, type RequestOptions } from './rpc/plain-reader.js';
export type { ReplyFormat } from './rpc/reply-writer.js';
export { Runtime, type ConnectionStats } from './runtime.js';
export { waitUntilReady } from './startup.js';
export { currentContext, inCleanContext, inThisContext } from './support/async-context.js';
export { epochMsOf } from './support/clock.js';
export { Fifo } from './support/fifo.js';
export { printable, type Log, type LogEntry, type LogSink } from './support/log.js';
export { Monitor } from './support/monitor.js';
export { andThen, isThenable, synchronous, within } from './support/promises.js';
export { Sequence } from './support/sequence.js';
export { withoutUnset } from './support/without-unset.js';
export { adminOf, Declarer } from './topology/declarer.js';
