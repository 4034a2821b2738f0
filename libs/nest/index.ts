export type { Mechanism, TlsOptions } from '../core/connect-options.js';
export type { Driver } from '../core/driver.js';
export { AmqpError, NonRetryableError, type AmqpErrorCode } from '../core/errors.js';
export { type Decimal, typed, type FieldTable, type FieldValue, type TypedValue } from '../core/field-value.js';
export type { Instrumentation } from '../core/instrumentation.js';
export type { Limits, MessageProperties } from '../core/message.js';
export type { OffsetStore } from '../core/stream.js';
export type { Codec } from '../runtime/index.js';
export type { MessageInfo, Transformer } from '../runtime/index.js';
export { AmqpContext } from '../runtime/index.js';
export type { SubscriptionState } from '../runtime/index.js';
export type {
  BatchOptions,
  RetryOptions,
  RpcOptions,
  SubscribeOptions,
  SubscriptionOverrides,
} from '../runtime/index.js';
export type { StreamReadOptions } from '../runtime/index.js';
export type { PublishOptions } from '../runtime/index.js';
export type { BindingOptions, ExchangeOptions, QueueOptions, TopologyOptions } from '../runtime/index.js';
export {
  PublishAllError,
  type PublishAllOptions,
  type PublishAllResult,
  type PublishFailure,
  type PublishOutcome,
  type PublishRequest,
} from '../runtime/index.js';
export type { PublishConfirm } from '../runtime/index.js';
export type { DeadLetter, DeadLetterCriteria, DeadLetterFilter } from '../runtime/index.js';
export type { DeadLetterSelection } from '../runtime/index.js';
export type { ParkReason } from '../runtime/index.js';
export type { RequestOptions } from '../runtime/index.js';
export type { ConnectionStats } from '../runtime/index.js';
export type { Credentials } from '../runtime/index.js';
export type { ConnectionStatus, SubscriptionStats } from '../runtime/index.js';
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
