/** Reads a vhost from RabbitMQ's management API. It only ever sends GET. */
import { messageOf } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import { MIB } from '../../core/message.js';
import type { BindingSpec } from '../../core/topology.js';
import { fetchCredentials } from '../../runtime/index.js';
import type { BrokerTarget } from '../broker-target.js';
import { CommandError, EXIT_CODE, usageError } from '../exit.js';
import type { Policies, Policy } from './policies.js';

const TIMEOUT_MS = 60_000;
const MAX_RESPONSE_BYTES = 256 * MIB;
const HINTS_BY_STATUS: Readonly<Record<number, string>> = {
  401: 'Check the password, and that the user has the management tag and access to the vhost',
  404: `Check the URL's path, and that the vhost exists`,
};

/** An exchange or a queue, with the management API's field names. */
export interface ExchangeOrQueueInfo {
  readonly name: string;
  readonly type: string;
  readonly arguments: FieldTable;
  readonly [flag: string]: FieldTable[string];
}

export interface VhostSnapshot {
  readonly exchanges: ReadonlyMap<string, ExchangeOrQueueInfo>;
  readonly queues: ReadonlyMap<string, ExchangeOrQueueInfo>;
  readonly bindings: readonly BindingSpec[];
  /** The type of a queue that is declared without one. */
  readonly defaultQueueType: string;
  /** Or why the broker doesn't show them to this user. */
  readonly policies: Policies | string;
}

export interface ManagementUrl {
  /** Has no credentials, and ends in a slash. */
  readonly baseUrl: string;
  /** `user:password`. */
  readonly basicAuth: string | undefined;
}

/** The API is there, but this user may not read the resource, or this broker doesn't have it. */
class Refusal extends CommandError {}

/** Errors never quote the URL. They name `source`, the option or variable that it came from. */
export function parseManagementUrl(text: string, source: string): ManagementUrl {
  try {
    const { protocol, origin, pathname, search, hash, username, password } = new URL(text);
    // If a password has an unencoded "/", "?" or "#", its start is parsed as the port and the rest as the path.
    if (/^https?:$/.test(protocol) && !(pathname + search + hash).includes('@')) {
      const basicAuth = username === '' ? undefined : `${decodeURIComponent(username)}:${decodeURIComponent(password)}`;
      return { baseUrl: `${origin}${pathname.replace(/(\/api)?\/?$/, '/')}`, basicAuth };
    }
  } catch {
    // Discard Node's error, since it contains the URL.
  }
  throw usageError(
    `${source} must be a URL such as http://localhost:15672, with any user and password percent-encoded`,
  );
}

export async function fetchSnapshot(
  { baseUrl, basicAuth }: ManagementUrl,
  broker: BrokerTarget,
): Promise<VhostSnapshot> {
  const { vhost } = broker.connectOptions.endpoint;
  const authorization = `Basic ${Buffer.from(basicAuth ?? (await basicAuthOf(broker))).toString('base64')}`;
  const inVhost = (resource: string) => `${resource}/${encodeURIComponent(vhost)}`;
  const list = <T>(path: string) => getList(`${baseUrl}api/${path}`, authorization) as Promise<T[]>;
  const byName = (all: ExchangeOrQueueInfo[]) => new Map(all.map((entry) => [entry.name, entry]));

  const exchanges = await list<ExchangeOrQueueInfo>(inVhost('exchanges'));
  const queues = await list<ExchangeOrQueueInfo>(inVhost('queues'));
  const bindings = await list<BindingSpec & { destination_type: 'queue' | 'exchange'; routing_key: string }>(
    inVhost('bindings'),
  );
  const vhosts = await list<{ name: string; default_queue_type?: string }>('vhosts');
  const type = vhosts.find(({ name }) => name === vhost)?.default_queue_type;
  const policies = await Promise.all([
    list<Policy>(inVhost('policies')),
    list<Policy>(inVhost('operator-policies')),
  ]).then(
    ([user, operator]) => ({ user, operator }),
    (error: unknown) => {
      if (error instanceof Refusal) return error.message;
      throw error;
    },
  );
  return {
    policies,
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

async function basicAuthOf({ options, connectOptions }: BrokerTarget): Promise<string> {
  const credentials =
    options.credentials &&
    (await fetchCredentials(options.credentials, connectOptions.connectTimeoutMs, new AbortController().signal));
  return `${credentials?.username ?? connectOptions.username}:${credentials?.password ?? connectOptions.password}`;
}

async function getList(url: string, authorization: string): Promise<unknown[]> {
  let isRefusal = false;
  try {
    // Statistics are disabled because they lag and make up most of the response. Redirects aren't followed, since the
    // credentials would be sent along.
    const response = await fetch(`${url}?disable_stats=true`, {
      headers: { authorization },
      redirect: 'manual',
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    isRefusal = [401, 403, 404].includes(response.status);
    if (!response.ok)
      throw new Error([`it answered ${response.status}`, HINTS_BY_STATUS[response.status]].filter(Boolean).join('. '));
    const list = parseList(await readBody(response));
    if (list === undefined) throw new Error(`its answer isn't that of RabbitMQ's management API`);
    return list;
  } catch (error) {
    const Failure = isRefusal ? Refusal : CommandError;
    throw new Failure(EXIT_CODE.brokerFailed, `Can't read ${url}: ${messageOf((error as Error).cause ?? error)}`);
  }
}

async function readBody({ body }: Response): Promise<string> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
    if ((bytes += chunk.length) > MAX_RESPONSE_BYTES)
      throw new Error(`its answer is over ${MAX_RESPONSE_BYTES / MIB} MiB`);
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
