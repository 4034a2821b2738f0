/** Serves the console on loopback, to the one browser that has used the token. */
import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { userInfo } from 'node:os';
import type { WebConsole } from '../../console/console.js';
import { queryOf, respond, send, type ConsoleResponse } from '../../console/http/messages.js';
import { orElse } from '../../core/errors.js';

const HOST = '127.0.0.1';
const COOKIE = 'amqp-console';
/** A tunnel may change the port. Any other name may be a foreign site's that resolves to this machine. */
const LOCAL_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

export class LoopbackServer {
  #token: string | undefined = randomSecret();
  readonly #session = randomSecret();
  /** A cookie goes to every port of its host. A path that they don't know keeps it from other local servers. */
  readonly #path = `/${randomBytes(8).toString('hex')}/`;
  readonly #user = orElse(() => userInfo().username, 'the local user');
  readonly #server = createServer((request, response) => {
    void this.#answer(request).then(({ status, headers, body }) => send(response.writeHead(status, headers), body));
  });

  constructor(private readonly console: WebConsole) {}

  /** Resolves with the link that signs in. */
  async listen(port: number): Promise<string> {
    await once(this.#server.listen(port, HOST), 'listening');
    return `http://${HOST}:${(this.#server.address() as AddressInfo).port}/?token=${this.#token}`;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  async #answer(request: IncomingMessage): Promise<ConsoleResponse> {
    const [path] = (request.url ?? '').split('?');
    if (!LOCAL_HOST.test(request.headers.host ?? '')) return refusal(`Open the console at ${HOST} or localhost.`);
    if (path === '/' && request.method === 'GET' && matches(queryOf(request).get('token'), this.#token)) {
      this.#token = undefined;
      const cookie = `${COOKIE}=${this.#session}; Path=${this.#path}; HttpOnly; SameSite=Lax`;
      return respond('text/plain', '', 303, { 'set-cookie': cookie, location: this.#path });
    }
    const cookies = request.headers.cookie?.split(';') ?? [];
    if (!cookies.some((cookie) => matches(cookie.trim(), `${COOKIE}=${this.#session}`)))
      return refusal(
        'Open the link that the command has printed. It works once; for a new one, run the command again.',
      );
    const api = `${this.#path}api/`;
    if (path.startsWith(api)) return this.console.answer(path.slice(api.length), { raw: request, user: this.#user });
    return path === this.#path ? this.console.page() : respond('text/plain', 'There is no such page.', 404);
  }
}

function randomSecret(): string {
  return randomBytes(24).toString('hex');
}

function matches(given: string | null, secret: string | undefined): boolean {
  if (given === null || secret === undefined) return false;
  const [one, other] = [Buffer.from(given), Buffer.from(secret)];
  return one.length === other.length && timingSafeEqual(one, other);
}

function refusal(text: string): ConsoleResponse {
  return respond('text/plain', text, 403);
}
