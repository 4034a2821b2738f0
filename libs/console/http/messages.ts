/** Requests and responses, apart from the server that carries them. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { AmqpError, messageOf, orElse } from '../../core/errors.js';
import { MIB } from '../../core/message.js';
import { within } from '../../runtime/index.js';

/** Fastify's own default. */
const MAX_BODY_BYTES = MIB;
const BODY_TIMEOUT_MS = 30_000;

export interface ConsoleRequest {
  readonly raw: IncomingMessage;
  /** Set if the server has read the body already. */
  readonly body?: unknown;
  /** Who asks, for the log. */
  readonly user: string;
}

export interface ConsoleResponse {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  /** Whoever sends a stream destroys it if the client leaves. */
  readonly body: string | Readable;
}

/** A refusal whose message is for the user. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

const COMMON_HEADERS = {
  // Compression and nginx would hold the lines of a stream back.
  'cache-control': 'no-store, no-transform',
  'x-accel-buffering': 'no',
  'content-security-policy': `default-src 'none'; frame-ancestors 'none'`,
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
};

export function respond(type: string, body: string | Readable, status = 200, headers = {}): ConsoleResponse {
  return { status, headers: { ...COMMON_HEADERS, 'content-type': `${type}; charset=utf-8`, ...headers }, body };
}

export function json(value: unknown, status = 200): ConsoleResponse {
  return respond('application/json', JSON.stringify(value), status);
}

/** `undefined` for an error that is a bug, whose text is not for the client. */
export function refusalOf(error: unknown): ConsoleResponse | undefined {
  if (error instanceof HttpError) return json({ error: error.message }, error.status);
  if (!(error instanceof AmqpError)) return undefined;
  return json({ error: messageOf(error) }, error.code === 'CONFIG_INVALID' ? 400 : 502);
}

/** A stream that fails cuts the connection, so that a part of a download is not taken for the whole. */
export async function send(response: ServerResponse, body: ConsoleResponse['body']): Promise<void> {
  if (typeof body === 'string') response.end(body);
  else await pipeline(body, response).catch(() => undefined);
}

/** A GET has its JSON in the query's `q`. */
export async function inputOf({ raw, body }: ConsoleRequest): Promise<unknown> {
  if (raw.method !== 'POST') return parseJson(queryOf(raw).get('q') ?? '{}');
  const given = raw.readableEnded ? body : await within(readBody(raw), BODY_TIMEOUT_MS, undefined, tooSlow);
  return typeof given === 'string' || Buffer.isBuffer(given) ? parseJson(given.toString()) : given;
}

export function queryOf({ url = '' }: IncomingMessage): URLSearchParams {
  return new URLSearchParams(url.includes('?') ? url.slice(url.indexOf('?')) : '');
}

function tooSlow(): HttpError {
  return new HttpError(408, `The request's body didn't arrive within ${BODY_TIMEOUT_MS} ms`);
}

async function readBody(request: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  // The rest of a large body is read and dropped, since a client that is still sending would miss the answer.
  for await (const chunk of request as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes <= MAX_BODY_BYTES) chunks.push(chunk);
  }
  if (bytes > MAX_BODY_BYTES) throw new HttpError(413, `The request is larger than ${MAX_BODY_BYTES} bytes`);
  return Buffer.concat(chunks);
}

function parseJson(text: string): unknown {
  const value = orElse(() => JSON.parse(text) as unknown, undefined);
  if (value === undefined) throw new HttpError(400, 'The request is not valid JSON');
  return value;
}
