/** The line between a transport and what carries its bytes: TCP, or a WebSocket. */
import type { Socket } from 'node:net';
import type { ConnectOptions, TlsOptions } from '../core/connect-options.js';

/** The part of a `net.Socket` that a transport uses. */
export interface ByteSocket {
  /** Bytes that were written, and that the operating system has yet to take. */
  readonly writableLength: number;
  readonly bytesWritten: number;
  readonly destroyed: boolean;
  /** May read `bytes` until `writableLength` no longer counts them. */
  write(bytes: Buffer, onWritten: () => void): unknown;
  pause(): unknown;
  resume(): unknown;
  setKeepAlive(enable: boolean, delayMs: number): unknown;
  destroy(): unknown;
  on(event: 'error', listener: (error: Error) => void): unknown;
  on(event: 'end' | 'close', listener: () => void): unknown;
}

export interface ConnectorEvents {
  /** `stage` follows the word "while". `socket` is the one underneath, which knows why a certificate was refused. */
  onStage(stage: string, socket: Socket): void;
  /** An `AmqpError` is passed on as it is. Ignored after `onConnected`. */
  onError(error: Error): void;
  onConnected(socket: ByteSocket): void;
  /** The buffer may be reused after the call. */
  onData(buffer: Buffer, length: number): void;
}

/** Starts to connect, with TLS if `tls` is given. Throws if the options are unusable. */
export type Connector = (options: ConnectOptions, tls: TlsOptions | undefined, events: ConnectorEvents) => ByteSocket;
