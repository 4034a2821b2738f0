import * as net from 'node:net';
import * as tls from 'node:tls';
import type { Connector } from './connector.js';

/** Every socket reads into this one buffer. That is safe because each read is consumed within its callback. */
let readBuffer: Buffer | undefined;
const READ_BUFFER_BYTES = 128 * 1024;

export const connectTcp: Connector = ({ endpoint: { host, port } }, secure, events) => {
  const buffer = (readBuffer ??= Buffer.allocUnsafeSlow(READ_BUFFER_BYTES));
  const callback = (length: number) => {
    events.onData(buffer, length);
    return true;
  };
  const target = { host, port, onread: { buffer, callback } };
  const socket = secure ? tls.connect({ ...secure, ...target }) : net.connect(target);
  socket.on('error', (error: Error) => events.onError(error));
  if (secure) socket.once('connect', () => events.onStage('negotiating TLS', socket));
  socket.once(secure ? 'secureConnect' : 'connect', () => events.onConnected(socket.setNoDelay(true)));
  return socket;
};
