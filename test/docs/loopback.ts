import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';

const servers: Server[] = [];

afterEach(() => servers.splice(0).forEach((server) => server.close().closeAllConnections()));

/** An HTTP server for one test. Resolves with its `host:port`. */
export async function serve(answer: (body: Buffer, response: ServerResponse, request: IncomingMessage) => void) {
  const server = createServer((request, response) => {
    void buffer(request).then(
      (body) => answer(body, response, request),
      () => response.destroy(),
    );
  });
  servers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export function post(url: string, body: unknown, headers: Record<string, string> = {}) {
  const init = { method: 'POST', body: JSON.stringify(body) };
  return fetch(url, { ...init, headers: { 'content-type': 'application/json', ...headers } });
}
