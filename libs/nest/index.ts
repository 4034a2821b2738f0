export type { Mechanism, TlsOptions, WebSocketOptions } from '../core/connect-options.js';
export type { Driver } from '../core/driver.js';
export { AmqpError, NonRetryableError, RetryAfterError, type AmqpErrorCode } from '../core/errors.js';
export { type Decimal, typed, type FieldTable, type FieldValue, type TypedValue } from '../core/field-value.js';
export type { Instrumentation } from '../core/instrumentation.js';
export type { Limits, MessageProperties } from '../core/message.js';
export type { OffsetStore, PropertyFilter, SqlFilter } from '../core/stream.js';
export {
  AmqpContext,
  PublishAllError,
  type AmqpEvent,
  type AmqpHandlerCall,
  type AmqpMiddleware,
  type AmqpOutgoingMessage,
  type BatchOptions,
  type BindingOptions,
  type BreakerOptions,
  type BrokerDelayOptions,
  type Codec,
  type ConnectionStats,
  type ConnectionStatus,
  type Credentials,
  type DeadLetter,
  type DeadLetterCriteria,
  type DeadLetterEdit,
  type DeadLetterFilter,
  type DeadLetterGroup,
  type DeadLetterOptions,
  type DeadLetterProgress,
  type DeadLetterSelection,
  type DelayOptions,
  type ExchangeOptions,
  type InboxOptions,
  type MessageInfo,
  type ParkReason,
  type PublishAllOptions,
  type PublishAllResult,
  type PublishConfirm,
  type PublishFailure,
  type PublishOptions,
  type PublishOutcome,
  type PublishRequest,
  type QueueDepth,
  type QueueOptions,
  type RateLimitOptions,
  type ReplayOptions,
  type RequestOptions,
  type RetryOptions,
  type RetryRule,
  type RpcOptions,
  type StreamReadOptions,
  type SubscribeOptions,
  type SubscriptionOverrides,
  type SubscriptionState,
  type SubscriptionStats,
  type TopologyOptions,
  type Transformer,
} from '../runtime/index.js';
export { AmqpConnection, type AmqpSubscription } from './connection.js';
export {
  defineMessage,
  type ContextOf,
  type MessageContract,
  type PayloadInputOf,
  type PayloadOf,
  type ReplyInputOf,
  type ReplyOf,
  type RpcContract,
} from './contract.js';
export { AmqpDeadLetters } from './dead-letters.js';
export { AmqpRpc, AmqpSubscribe } from './decorators.js';
export { AmqpHealthIndicator, type AmqpHealthOptions, type AmqpHealthResult } from './health.js';
export { AmqpModule } from './module.js';
export type { AmqpFeatureOptions, AmqpModuleAsyncOptions, AmqpModuleOptions, AmqpOptionsFactory } from './options.js';
export { AmqpPublisher, type Confirmation, type ContractPublishRequest } from './publisher.js';
export type { AwaitableObservable } from './results/awaitable.js';
export { AmqpRpcClient } from './rpc-client.js';
export {
  getAmqpToken,
  InjectAmqpConnection,
  InjectAmqpDeadLetters,
  InjectAmqpPublisher,
  InjectAmqpRpcClient,
} from './tokens.js';
export { AmqpClientProxy } from './transport/client-proxy.js';
export { AmqpServerContext } from './transport/context.js';
export type { AmqpTransportEvents, AmqpTransportStatus } from './transport/events.js';
export type { AmqpTransportOptions } from './transport/options.js';
export { AmqpServer } from './transport/server.js';
