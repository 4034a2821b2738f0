/** The AMQP 0-9-1 client. It loads without Nest or RxJS. */
export type { Mechanism, TlsOptions, WebSocketOptions } from '../../core/connect-options.js';
export { AmqpError, type AmqpErrorCode } from '../../core/errors.js';
export { type Decimal, type FieldTable, type FieldValue, typed, type TypedValue } from '../../core/field-value.js';
export type { Limits, MessageProperties } from '../../core/message.js';
export type { Channel } from './channel.js';
export { connect } from './connect.js';
export type { Connection } from './connection.js';
export type {
  BindOptions,
  ChannelOptions,
  ClientOptions,
  ConnectionStats,
  ConsumeOptions,
  Consumer,
  Delivery,
  ExchangeOptions,
  PublishProperties,
  QueueDeleteOptions,
  QueueInfo,
  QueueOptions,
  ReturnedMessage,
} from './types.js';
