import { Inject, type InjectionToken } from '@nestjs/common';
import { AmqpConnection } from './connection.js';
import { AmqpDeadLetters } from './dead-letters.js';
import { DEFAULT_CONNECTION } from './options.js';
import { AmqpPublisher } from './publisher.js';
import { AmqpRpcClient } from './rpc-client.js';

/** What each connection provides, under names that survive a minifier. */
export const SERVICES = { AmqpPublisher, AmqpRpcClient, AmqpConnection, AmqpDeadLetters };

type Service = (typeof SERVICES)[keyof typeof SERVICES];

export function tokenOf(what: string, connection: string): string {
  return `nestjs-amqp-kit:${what}:${connection}`;
}

/** The token of a connection's service, for `inject`, `app.get()` and `overrideProvider()`. The default one's is its class. */
export function getAmqpToken(service: Service, connection = DEFAULT_CONNECTION): InjectionToken {
  const name = Object.entries(SERVICES).find(([, known]) => known === service)?.[0] ?? service.name;
  return connection === DEFAULT_CONNECTION ? service : tokenOf(name, connection);
}

type Injector = (connection?: string) => PropertyDecorator & ParameterDecorator;

/** Injects a named connection's `AmqpPublisher`. The default connection's needs no decorator. */
export const InjectAmqpPublisher: Injector = (connection) => Inject(getAmqpToken(AmqpPublisher, connection));

/** Injects a named connection's `AmqpRpcClient`. */
export const InjectAmqpRpcClient: Injector = (connection) => Inject(getAmqpToken(AmqpRpcClient, connection));

/** Injects a named `AmqpConnection`. */
export const InjectAmqpConnection: Injector = (connection) => Inject(getAmqpToken(AmqpConnection, connection));

/** Injects a named connection's `AmqpDeadLetters`. */
export const InjectAmqpDeadLetters: Injector = (connection) => Inject(getAmqpToken(AmqpDeadLetters, connection));
