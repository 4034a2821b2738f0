/** Reads a vhost from RabbitMQ's management API. It only ever sends GET. */
import { messageOf } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import { MIB } from '../../core/message.js';
import type { BindingSpec } from '../../core/topology.js';
import { fetchCredentials } from '../../runtime/index.js';
import type { Broker } from '../broker.js';
import { EXIT, Failure, usageError } from '../exit.js';

const TIMEOUT_MS = 60_000;
const MAX_ANSWER_BYTES = 256 * MIB;
const HINTS: Readonly<Record<number, string>> = {
  401: 'Check the password, and that the user has the management tag and access to the vhost',
  404: `Check the URL's path, and that the vhost exists`,
};

/** An exchange or a queue, in the API's own words. */
export interface Described {
  readonly name: string;
  readonly type: string;
  readonly arguments: FieldTable;
  readonly [flag: string]: FieldTable[string];
}

export interface Snapshot {
  readonly exchanges: ReadonlyMap<string, Described>;
  readonly queues: ReadonlyMap<string, Described>;
  readonly bindings: readonly BindingSpec[];
  /** What a queue that names no type becomes. */
  readonly defaultQueueType: string;
}

export interface ManagementUrl {
  /** Has no credentials, and ends in a slash. */
  readonly base: string;
  /** `user:password`. */
  readonly login: string | undefined;
}

/** An error never quotes the URL. `source` names where it came from. */
export function parseManagementUrl(text: string, source: string): ManagementUrl {
  try {
    const { protocol, origin, pathname, search, hash, username, password } = new URL(text);
    // With a "/", "?" or "#" in a password, its first part would pass for the port and the rest for the path.
    if (/^https?:$/.test(protocol) && !(pathname + search + hash).includes('@')) {
      const login = username === '' ? undefined : `${decodeURIComponent(username)}:${decodeURIComponent(password)}`;
      return { base: `${origin}${pathname.replace(/(\/api)?\/?$/, '/')}`, login };
    }
  } catch {
    // Node's error holds the URL.
  }
  throw usageError(
    `${source} must be a URL such as http://localhost:15672, with any user and password percent-encoded`,
  );
}

export async function takeSnapshot({ base, login }: ManagementUrl, broker: Broker): Promise<Snapshot> {
  const { vhost } = broker.first.endpoint;
  const authorization = `Basic ${Buffer.from(login ?? (await loginOf(broker))).toString('base64')}`;
  const inVhost = (what: string) => `${what}/${encodeURIComponent(vhost)}`;
  const list = <T>(path: string) => getList(`${base}api/${path}`, authorization) as Promise<T[]>;
  const byName = (all: Described[]) => new Map(all.map((entry) => [entry.name, entry]));

  const exchanges = await list<Described>(inVhost('exchanges'));
  const queues = await list<Described>(inVhost('queues'));
  const bindings = await list<BindingSpec & { destination_type: 'queue' | 'exchange'; routing_key: string }>(
    inVhost('bindings'),
  );
  const vhosts = await list<{ name: string; default_queue_type?: string }>('vhosts');
  const type = vhosts.find(({ name }) => name === vhost)?.default_queue_type;
  return {
    exchanges: byName(exchanges),
    queues: byName(queues),
    bindings: bindings.map((entry) => ({
      ...entry,
      destinationType: entry.destination_type,
      routingKey: entry.routing_key,
    })),
    defaultQueueType: type === undefined || type === 'undefined' ? 'classic' : type,
  };
}

async function loginOf({ options, first }: Broker): Promise<string> {
  const lease =
    options.credentials &&
    (await fetchCredentials(options.credentials, first.connectTimeoutMs, new AbortController().signal));
  return `${lease?.username ?? first.username}:${lease?.password ?? first.password}`;
}

async function getList(url: string, authorization: string): Promise<unknown[]> {
  try {
    // Statistics lag and are most of the answer. A redirect is not followed, since the login would go with it.
    const response = await fetch(`${url}?disable_stats=true`, {
      headers: { authorization },
      redirect: 'manual',
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (!response.ok)
      throw new Error([`it answered ${response.status}`, HINTS[response.status]].filter(Boolean).join('. '));
    const list = parseList(await bodyOf(response));
    if (list === undefined) throw new Error(`its answer isn't that of RabbitMQ's management API`);
    return list;
  } catch (error) {
    throw new Failure(EXIT.broker, `Can't read ${url}: ${messageOf((error as Error).cause ?? error)}`);
  }
}

async function bodyOf({ body }: Response): Promise<string> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
    if ((bytes += chunk.length) > MAX_ANSWER_BYTES) throw new Error(`its answer is over ${MAX_ANSWER_BYTES / MIB} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

function parseList(text: string): unknown[] | undefined {
  try {
    const list: unknown = JSON.parse(text);
    return Array.isArray(list) && list.every((entry) => typeof entry === 'object' && entry !== null) ? list : undefined;
  } catch {
    return undefined;
  }
}
