/** AMQP over WebSocket: the same bytes as over TCP, in binary messages whose boundaries mean nothing. */
import { EventEmitter } from 'node:events';
import type { ClientRequest, IncomingMessage } from 'node:http';
import { isIPv6, type Socket } from 'node:net';
import type { ClientOptions, WebSocket } from 'ws';
import type { ConnectOptions, Endpoint, TlsOptions } from '../core/connect-options.js';
import { AmqpError } from '../core/errors.js';
import { DEFAULT_LIMITS, MIB } from '../core/message.js';
import type { ByteSocket, Connector, ConnectorEvents } from './connector.js';

type WebSocketClass = new (address: string, protocols: string[], options: ClientOptions) => WebSocket;

/** The name in the OASIS binding, and that of its draft, which Azure's own clients send. */
const SUBPROTOCOLS = ['amqp', 'AMQPWSB10'];
/** Servers limit the size of a message: Artemis to 64 KiB by default. */
const MAX_SENT_BYTES = 32 * 1024;
/** RFC 6455, section 7.4.1. */
const NORMAL_CLOSURE = 1000;
const NO_CLOSE_FRAME = 1006;

/** Rejects with `CONFIG_INVALID` if the optional peer `ws` is missing. */
export async function webSocketConnector({ label, scheme }: Endpoint): Promise<Connector> {
  const Client = await loadWs().catch((cause: unknown) => {
    const message = `Cannot connect to ${label}: ${scheme}:// needs the package ws; run npm install ws`;
    throw new AmqpError('CONFIG_INVALID', message, { cause });
  });
  return (options, tls, events) => new WebSocketBytes(Client, options, tls, events);
}

/** Each load stands right inside a `try`, which tells a bundler that the package may be absent. */
async function loadWs(): Promise<WebSocketClass> {
  try {
    return (await import('ws')).WebSocket;
  } catch (error) {
    try {
      // eslint-disable-next-line @typescript-eslint/no-require-imports -- Under jest, CommonJS has no import().
      return require('ws') as WebSocketClass;
    } catch {
      throw error;
    }
  }
}

class WebSocketBytes extends EventEmitter implements ByteSocket {
  writableLength = 0;
  bytesWritten = 0;
  destroyed = false;

  readonly #webSocket: WebSocket;
  #socket: Socket | undefined;

  constructor(Client: WebSocketClass, options: ConnectOptions, tls: TlsOptions | undefined, events: ConnectorEvents) {
    super();
    const { endpoint } = options;
    const webSocket = (this.#webSocket = new Client(addressOf(endpoint), SUBPROTOCOLS, {
      ...(tls as ClientOptions),
      ...options.webSocket,
      perMessageDeflate: false,
      maxPayload: maxReceivedBytes(options),
      finishRequest: (request) => sendUpgrade(request, endpoint, events),
    }));
    this.on('error', (error: Error) => events.onError(error));

    webSocket.on('unexpected-response', (_request, response) => events.onError(refusalOf(response, endpoint)));
    webSocket.on('upgrade', (response) => {
      this.#socket = response.socket;
      // A relay may choose no subprotocol. The RFC allows that, but ws would hang up.
      response.headers['sec-websocket-protocol'] ??= SUBPROTOCOLS[0];
    });
    webSocket.on('open', () => events.onConnected(this));
    webSocket.on('message', (data: Buffer, isBinary) => {
      if (isBinary) events.onData(data, data.length);
      else this.emit('error', new Error('the peer sent text, so this WebSocket does not carry AMQP'));
    });
    webSocket.on('error', (error) => this.emit('error', error));
    webSocket.on('close', (code, reason) => {
      if (code === NO_CLOSE_FRAME) return void this.emit('close');
      const why = reason.length > 0 ? ` ${JSON.stringify(reason.toString())}` : '';
      this.emit('error', new Error(`the peer closed the WebSocket with the code ${code}${why}`));
    });
  }

  write(bytes: Buffer, onWritten: () => void): void {
    const { length } = bytes;
    this.writableLength += length;
    this.bytesWritten += length;
    let at = 0;
    for (; length - at > MAX_SENT_BYTES; at += MAX_SENT_BYTES) {
      this.#webSocket.send(bytes.subarray(at, at + MAX_SENT_BYTES));
    }
    this.#webSocket.send(bytes.subarray(at), () => {
      this.writableLength -= length;
      onWritten();
    });
  }

  pause(): void {
    this.#webSocket.pause();
  }

  resume(): void {
    this.#webSocket.resume();
  }

  setKeepAlive(enable: boolean, delayMs: number): void {
    this.#socket?.setKeepAlive(enable, delayMs);
  }

  /** Says goodbye without waiting for the answer: AMQP has had its own closing handshake, or the peer is gone. */
  destroy(): void {
    if (this.destroyed) return;
    this.destroyed = true;
    this.#webSocket.close(NORMAL_CLOSURE);
    this.#webSocket.terminate();
  }
}

/** Without the credentials, which belong to AMQP's own login. */
function addressOf({ scheme, host, port, path = '' }: Endpoint): string {
  return `${scheme}://${isIPv6(host) ? `[${host}]` : host}:${port}${path}`;
}

/** A broker may send a whole AMQP message as one. It is for the protocol to refuse one that breaks a lower limit. */
function maxReceivedBytes({ limits }: ConnectOptions): number {
  const bodyBytes = Math.max(limits.maxInboundBodyBytes, DEFAULT_LIMITS.maxInboundBodyBytes);
  return Math.min(bodyBytes + limits.maxHeaderBytes + 16 * MIB, 2 ** 31 - 1);
}

function sendUpgrade(request: ClientRequest, { secure }: Endpoint, events: ConnectorEvents): void {
  request.once('socket', (socket) => {
    const onReady = () => events.onStage('asking for the WebSocket', socket);
    // An agent may hand over a socket that is connected already.
    if (!socket.connecting) return onReady();
    if (secure) socket.once('connect', () => events.onStage('negotiating TLS', socket));
    socket.once(secure ? 'secureConnect' : 'connect', onReady);
  });
  request.end();
}

/** A redirect is not followed, since the login would go wherever it points. */
function refusalOf({ statusCode = 0 }: IncomingMessage, { label }: Endpoint): AmqpError {
  const problem = `Cannot connect to ${label}: it answered the request for a WebSocket with HTTP ${statusCode}`;
  if ([401, 403, 407].includes(statusCode)) {
    return new AmqpError('AUTH_FAILED', `${problem}; a gateway or proxy may want webSocket.headers`);
  }
  const hint = statusCode < 500 ? `; check the URL's scheme, port and path, which is not the vhost here` : '';
  return new AmqpError('CONNECT_FAILED', problem + hint);
}
