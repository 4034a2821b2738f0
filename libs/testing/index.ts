/** `nestjs-amqp-kit/testing`: a broker in memory, and the module that swaps it into an app. */
export { InMemoryBroker } from './in-memory-broker.js';
export { AmqpTestingModule, type AmqpTestingOptions } from './module.js';
export type {
  BrokerMessage,
  InMemoryBrokerOptions,
  MessageFilter,
  PublishedFilter,
  PublishedMessage,
  QueueSnapshot,
  TestPublishOptions,
  WaitOptions,
} from './types.js';
