/** The built-in transport's `socketOptions`, and what each means here. */
import type { Mechanism, TlsOptions } from '../../core/connect-options.js';
import { tlsShape } from '../../core/connection-settings.js';
import type { FieldTable } from '../../core/field-value.js';
import {
  callback,
  MAX_TIMER_MS,
  oneOf,
  optional,
  secret,
  table,
  text,
  type Schema,
  type Shape,
} from '../../core/schema.js';
import { withoutUnset, type Credentials, type RuntimeOptions } from '../../runtime/index.js';
import { noEffect, openObject, secondsUpTo, unknownKeys, upTo, type Open } from './lenient.js';

/** What amqplib's `credentials.plain()`, `amqplain()` and `external()` return. */
export interface BuiltInCredentials {
  mechanism: string;
  username?: string;
  password?: string;
  response?: () => Buffer;
}

export interface BuiltInConnectionOptions extends TlsOptions {
  timeout?: number;
  clientProperties?: FieldTable;
  credentials?: BuiltInCredentials;
  /** Always on. */
  noDelay?: boolean;
  /** On if heartbeats are off. */
  keepAlive?: boolean;
  keepAliveDelay?: number;
  /** The URL's wins, as in amqplib. */
  host?: string;
  /** The URL's wins, as in amqplib. */
  port?: number;
}

export interface BuiltInSocketOptions {
  heartbeatIntervalInSeconds?: number;
  reconnectTimeInSeconds?: number;
  /** Gives the URLs to try, at each attempt to connect. A server uses it only if it has no `urls`. */
  findServers?: () => string | readonly string[] | PromiseLike<string | readonly string[]>;
  connectionOptions?: Open<BuiltInConnectionOptions>;
  /** `connectionName` names the connection, and the rest is shown beside it. */
  clientProperties?: FieldTable;
  /** Always on. */
  noDelay?: boolean;
}

const credentialFields = openObject<BuiltInCredentials>({
  mechanism: oneOf('PLAIN', 'AMQPLAIN', 'EXTERNAL', 'ANONYMOUS'),
  username: optional(text),
  password: optional(secret),
  response: optional(callback()),
});

const credentials: Schema<BuiltInCredentials> = (value, path, problems) => {
  const fields = credentialFields(value, path, problems);
  if (fields.mechanism === 'AMQPLAIN' && fields.password === undefined)
    problems.push(`${path} needs a username and a password for AMQPLAIN`);
  // It may be a method that reads a token from its object.
  return { ...fields, response: fields.response?.bind(value) };
};

const connectionShape = {
  ...tlsShape,
  timeout: upTo(MAX_TIMER_MS),
  clientProperties: optional(table),
  credentials: optional(credentials),
  noDelay: noEffect,
  keepAlive: noEffect,
  keepAliveDelay: noEffect,
  host: noEffect,
  port: noEffect,
} as Shape<BuiltInConnectionOptions>;

const socketShape: Shape<BuiltInSocketOptions> = {
  heartbeatIntervalInSeconds: upTo(65_535),
  reconnectTimeInSeconds: secondsUpTo(86_400),
  findServers: optional(callback()),
  connectionOptions: optional(openObject(connectionShape)),
  clientProperties: optional(table),
  noDelay: noEffect,
};

export const socketOptions = openObject(socketShape);

/** `given` is as the user wrote it. */
export function unknownSocketOptions(given: BuiltInSocketOptions | undefined): string[] {
  return [
    ...unknownKeys(given, socketShape, 'socketOptions'),
    ...unknownKeys(given?.connectionOptions, connectionShape, 'socketOptions.connectionOptions'),
  ];
}

/** The options of ours that `socketOptions` stand for. */
export function impliedBySocket(socket: BuiltInSocketOptions, own: Partial<RuntimeOptions>): Partial<RuntimeOptions> {
  const connection: BuiltInConnectionOptions = socket.connectionOptions ?? {};
  const { timeout, clientProperties, credentials, ...tls } = connection;
  const { connectionName, ...outer } = socket.clientProperties ?? {};
  const { connection_name: name = connectionName, ...others }: FieldTable = { ...outer, ...clientProperties };
  const reconnectMs = Math.ceil((socket.reconnectTimeInSeconds ?? 0) * 1000);
  const hasOwnLogin = (own.password ?? own.credentials ?? own.mechanism) !== undefined;
  return withoutUnset({
    heartbeatSeconds: socket.heartbeatIntervalInSeconds,
    connectTimeoutMs: timeout || undefined,
    connectionName: typeof name === 'string' ? name : undefined,
    clientProperties: others,
    tls: Object.keys(tls).length > 0 ? tls : undefined,
    reconnect: reconnectMs > 0 ? { maxDelayMs: reconnectMs } : undefined,
    ...(credentials && !hasOwnLogin && loginOf(credentials)),
  });
}

function loginOf({ mechanism, username, password, response }: BuiltInCredentials): Partial<RuntimeOptions> {
  if (mechanism !== 'PLAIN' || response === undefined) return { mechanism: mechanism as Mechanism, username, password };
  // amqplib asks at every attempt, which lets an app hand it a fresh token.
  return { mechanism, credentials: () => readPlain(response()) };
}

/** RFC 4616: an identity to act as, the user's name and the password, with a zero between them. */
function readPlain(response: Buffer): Credentials {
  const [, username, password] = response.toString().split('\0');
  if (password === undefined) throw new Error(`credentials.response() gave no PLAIN response`);
  return { username, password };
}
