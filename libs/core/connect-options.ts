import type { Agent } from 'node:http';
import type { ConnectionOptions } from 'node:tls';
import type { FieldTable } from './field-value.js';
import type { Limits } from './message.js';

/** How to log in. `EXTERNAL` uses the TLS client certificate, and `SCRAM-SHA-256` needs `amqp10()`. */
export type Mechanism = 'PLAIN' | 'AMQPLAIN' | 'EXTERNAL' | 'ANONYMOUS' | 'SCRAM-SHA-256';

/** Node's TLS options, less those that choose the socket. */
export type TlsOptions = Omit<ConnectionOptions, 'host' | 'port' | 'path' | 'socket' | 'timeout'>;

/** For the HTTP request that opens a WebSocket. */
export interface WebSocketOptions {
  /** Such as `Authorization`, for a gateway in front of the broker. */
  headers?: Readonly<Record<string, string>>;
  /** Makes the socket, such as one through an HTTP proxy. */
  agent?: Agent;
}

/** What a user can say about a connection, beside its URL. These win over the URL. */
export interface ConnectionSettings {
  /** Taken as it is, never percent-decoded. Default: the URL's, else `guest`. */
  username?: string;
  /** Taken as it is, never percent-decoded. Default: the URL's, else `guest`. */
  password?: string;
  /** Taken as it is, never percent-decoded. Default: the URL's, else `/`. */
  vhost?: string;
  /** Default: `PLAIN`. */
  mechanism?: Mechanism;
  /** Needs a TLS URL. Verification is on. */
  tls?: TlsOptions;
  /** Used only with a `ws://` or `wss://` URL. */
  webSocket?: WebSocketOptions;
  /** Default: the broker's. 0 turns heartbeats off and TCP keepalive on. */
  heartbeatSeconds?: number;
  /** One deadline over DNS, TCP, TLS and the handshake. Default: 10,000. */
  connectTimeoutMs?: number;
  /** What the broker's management page shows. Default: the host name and process id. */
  connectionName?: string;
  /** Shown on the broker's management page, beside `connectionName`. */
  clientProperties?: FieldTable;
  /** Default: the broker's offer. */
  frameMax?: number;
  /** Default: the broker's offer. */
  channelMax?: number;
  /** Sizes past which a message is refused. */
  limits?: Partial<Limits>;
}

/** Where to connect. Holds no secret. */
export interface Endpoint {
  /** Without the colon. */
  readonly scheme: string;
  readonly secure: boolean;
  /** An IPv6 address has no brackets. */
  readonly host: string;
  readonly port: number;
  /** Set if and only if it is a WebSocket: the path to ask for, as written, which may be empty. */
  readonly path?: string;
  readonly vhost: string;
  /** The URL without credentials or query, for logs and errors. */
  readonly label: string;
}

/** Everything that a driver needs for one attempt. Holds secrets: never log it or put it in an error. */
export interface ConnectOptions {
  readonly endpoint: Endpoint;
  readonly username: string;
  readonly password: string;
  readonly mechanism: Mechanism;
  readonly tls: TlsOptions;
  /** PEM files that the URL names. They are read for every attempt, so that a rotated certificate is picked up. */
  readonly tlsFiles: { readonly ca?: string; readonly cert?: string; readonly key?: string };
  readonly webSocket?: WebSocketOptions;
  readonly heartbeatSeconds: number | undefined;
  readonly connectTimeoutMs: number;
  readonly connectionName: string;
  /** Which of a runtime's connections this is. */
  readonly purpose?: 'publishing' | 'consuming' | 'spare';
  readonly clientProperties: FieldTable;
  readonly frameMax: number | undefined;
  readonly channelMax: number | undefined;
  readonly limits: Readonly<Limits>;
  /** Aborts the attempt and destroys its socket. Means nothing once connected. */
  readonly signal?: AbortSignal;
}
