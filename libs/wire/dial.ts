import { readFile } from 'node:fs/promises';
import * as net from 'node:net';
import type { TLSSocket } from 'node:tls';
import type { ConnectOptions, TlsOptions } from '../core/connect-options.js';
import { AmqpError, messageOf, type AmqpErrorDetails } from '../core/errors.js';
import type { ByteSocket } from './connector.js';
import { deadline } from './deadline.js';
import { SocketTransport } from './socket-transport.js';
import { connectTcp } from './tcp.js';
import type { Protocol, Transport } from './transport.js';
import { webSocketConnector } from './web-socket.js';

/**
 * Connects, starts a protocol on the socket and waits for its handshake, all under one deadline. An attempt that fails
 * leaves no socket behind. Rejects with `CONNECT_FAILED`, `CONFIG_INVALID`, or what a handshake gave.
 */
export function dial<P extends Protocol>(options: ConnectOptions, start: (transport: Transport) => P): Promise<P> {
  const { endpoint, connectTimeoutMs, signal } = options;
  return new Promise((resolve, reject) => {
    let socket: ByteSocket | undefined;
    let underlying: net.Socket | undefined;
    let transport: SocketTransport<P> | undefined;
    let dialing = 'opening the socket';
    let settled = false;

    const cancelDeadline = deadline(connectTimeoutMs, () => failWith(`no answer within ${connectTimeoutMs} ms`));
    const onAbort = () => failWith('the attempt was aborted', { cause: signal?.reason });

    function settle(): boolean {
      cancelDeadline();
      signal?.removeEventListener('abort', onAbort);
      return !settled && (settled = true);
    }

    function fail(error: AmqpError): void {
      if (!settle()) return;
      transport?.shutDown();
      socket?.destroy();
      reject(error);
    }

    function failWith(reason: string, details?: AmqpErrorDetails): void {
      const stage = transport?.protocol.stage ?? dialing;
      fail(new AmqpError('CONNECT_FAILED', `Cannot connect to ${endpoint.label}: ${reason} while ${stage}`, details));
    }

    function onDialError(cause: Error): void {
      if (transport !== undefined) return;
      if (cause instanceof AmqpError) {
        fail(cause);
      } else if (
        options.tls.rejectUnauthorized !== false &&
        (underlying as TLSSocket | undefined)?.authorizationError
      ) {
        const message =
          `Cannot connect to ${endpoint.label}: its certificate is not trusted (${cause.message}). ` +
          'Give a private authority as tls.ca, or the name on the certificate as tls.servername';
        fail(new AmqpError('CONNECT_FAILED', message, { cause, retryable: false }));
      } else {
        failWith(describe(cause), { cause });
      }
    }

    function onConnected(connected: ByteSocket): void {
      transport = new SocketTransport(connected, endpoint.label, start, (greeting, connectTimeoutMs, signal) =>
        greet({ ...options, connectTimeoutMs, signal }, greeting),
      );
      const { protocol } = transport;
      protocol.opened.then(
        () => settle() && resolve(protocol),
        (error: AmqpError) => {
          if (error.code !== 'CONNECTION_LOST') fail(error);
          else failWith(error.cause ? describe(error.cause) : 'the peer hung up', { cause: error.cause });
        },
      );
    }

    async function open(): Promise<void> {
      const connect = endpoint.path === undefined ? connectTcp : await webSocketConnector(endpoint);
      const secure = endpoint.secure ? await tlsOptions(options) : undefined;
      if (settled) return;
      socket = connect(options, secure, {
        onStage: (stage, current) => ([dialing, underlying] = [stage, current]),
        onError: onDialError,
        onConnected,
        onData: (buffer, length) => transport?.receive(buffer, length),
      });
    }

    if (signal?.aborted) return onAbort();
    signal?.addEventListener('abort', onAbort);
    open().catch((cause: unknown) => {
      if (cause instanceof AmqpError) return fail(cause);
      const kind = endpoint.path === undefined ? 'TLS' : 'TLS or WebSocket';
      const message = `Cannot connect to ${endpoint.label}: the ${kind} options are unusable: ${messageOf(cause)}`;
      fail(new AmqpError('CONFIG_INVALID', message, { cause }));
    });
  });
}

/** Resolves as soon as the peer answers `greeting` with anything, and hangs up. */
function greet(options: ConnectOptions, greeting: Uint8Array): Promise<unknown> {
  return dial(options, (transport) => {
    let onData!: () => void;
    let onLost!: (error: AmqpError) => void;
    const answered = new Promise<void>((resolve, reject) => ([onData, onLost] = [() => resolve(), reject]));
    transport.writer().bytes(greeting);
    const opened = answered.then(() => transport.shutDown());
    return { opened, stage: 'waiting for an answer', onData, onLost, onFlush() {}, onDrain() {} };
  });
}

async function tlsOptions({ endpoint, tls: given, tlsFiles }: ConnectOptions): Promise<TlsOptions> {
  const read = (path: string | undefined) => (path === undefined ? undefined : readFile(path));
  return {
    ...given,
    // RFC 6066, section 3: the server name is a DNS name with no trailing dot, never an address.
    servername: given.servername ?? (net.isIP(endpoint.host) ? undefined : endpoint.host.replace(/\.$/, '')),
    ca: given.ca ?? (await read(tlsFiles.ca)),
    cert: given.cert ?? (await read(tlsFiles.cert)),
    key: given.key ?? (await read(tlsFiles.key)),
  };
}

/** A host with several addresses fails with an `AggregateError` that has no message of its own. */
function describe(error: unknown): string {
  const { errors, reason } = error as { errors?: unknown[]; reason?: string };
  return errors?.map(messageOf).join(', ') ?? reason ?? messageOf(error);
}
