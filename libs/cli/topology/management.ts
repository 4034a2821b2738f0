/** RabbitMQ's management API, for what AMQP can't tell. */
import { messageOf, orElse } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import { MIB } from '../../core/message.js';
import { isRecord } from '../../core/schema.js';
import type { BindingSpec } from '../../core/topology.js';
import {
  fetchCredentials,
  type QueueDetails,
  type QueueDirectory,
  type RemovableBinding,
} from '../../runtime/index.js';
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
class Refusal extends CommandError {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(EXIT_CODE.brokerFailed, message);
  }
}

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

/** A binding, with the management API's field names. */
interface BindingInfo extends Omit<BindingSpec, 'destinationType' | 'routingKey'> {
  readonly destination_type: 'queue' | 'exchange';
  readonly routing_key: string;
  /** Identifies it among those between the same two ends. */
  readonly properties_key: string;
}

interface QueueInfo extends ExchangeOrQueueInfo {
  readonly messages?: number;
  readonly messages_unacknowledged?: number;
}

/** One vhost of one broker. */
export class ManagementApi implements QueueDirectory {
  private constructor(
    private readonly baseUrl: string,
    private readonly authorization: string,
    readonly vhost: string,
  ) {}

  static async of({ baseUrl, basicAuth }: ManagementUrl, broker: BrokerTarget): Promise<ManagementApi> {
    const authorization = `Basic ${Buffer.from(basicAuth ?? (await basicAuthOf(broker))).toString('base64')}`;
    return new ManagementApi(baseUrl, authorization, broker.connectOptions.endpoint.vhost);
  }

  pathOf(resource: string, ...names: string[]): string {
    return [resource, ...[this.vhost, ...names].map(encodeURIComponent)].join('/');
  }

  list<T>(path: string): Promise<T[]> {
    return this.#request('GET', path, isList) as Promise<T[]>;
  }

  /** `messages` counts all that the queue has, also what consumers hold and what it is dead-lettering. */
  async describe(queue: string): Promise<(QueueDetails & { readonly messages: number | undefined }) | undefined> {
    try {
      const found = (await this.#request('GET', this.pathOf('queues', queue), isRecord, true)) as QueueInfo;
      return {
        type: found.type,
        autoDelete: found.auto_delete === true,
        singleActiveConsumer: found.arguments['x-single-active-consumer'] === true,
        unacked: found.messages_unacknowledged,
        messages: found.messages,
      };
    } catch (error) {
      if (error instanceof Refusal && error.status === 404) return undefined;
      throw error;
    }
  }

  /** They are removed through the API too. Its JSON doesn't give the arguments' wire types, which AMQP would need. */
  async bindingsOf(queue: string): Promise<RemovableBinding[]> {
    const bindings = await this.list<BindingInfo>(`${this.pathOf('queues', queue)}/bindings`);
    return bindings
      .filter(({ source }) => source !== '')
      .map((binding) => {
        const path = this.pathOf('bindings', 'e', binding.source, 'q', queue, binding.properties_key);
        return { ...bindingOf(binding), remove: async () => void (await this.#request('DELETE', path)) };
      });
  }

  async #request(method: string, path: string, fits?: (answer: unknown) => boolean, withTotals = false) {
    const url = `${this.baseUrl}api/${path}`;
    let status = 0;
    try {
      // Statistics are disabled because they lag and make up most of the response. Redirects aren't followed, since the
      // credentials would be sent along.
      const response = await fetch(`${url}?disable_stats=true${withTotals ? '&enable_queue_totals=true' : ''}`, {
        method,
        headers: { authorization: this.authorization },
        redirect: 'manual',
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      const text = await readBody(response);
      status = response.status;
      if (!response.ok) throw new Error([`it answered ${status}`, HINTS_BY_STATUS[status]].filter(Boolean).join('. '));
      const answer = orElse<unknown>(() => JSON.parse(text), undefined);
      if (fits && !fits(answer)) throw new Error(`its answer isn't that of RabbitMQ's management API`);
      return answer;
    } catch (error) {
      const message = `Can't ${method === 'GET' ? 'read' : 'delete'} ${url}: ${messageOf((error as Error).cause ?? error)}`;
      throw [401, 403, 404].includes(status)
        ? new Refusal(message, status)
        : new CommandError(EXIT_CODE.brokerFailed, message);
    }
  }
}

function bindingOf(binding: BindingInfo): BindingSpec {
  return { ...binding, destinationType: binding.destination_type, routingKey: binding.routing_key };
}

/** Sends only GET. */
export async function fetchSnapshot(api: ManagementApi): Promise<VhostSnapshot> {
  const { vhost } = api;
  const inVhost = (resource: string) => api.pathOf(resource);
  const list = <T>(path: string) => api.list<T>(path);
  const byName = (all: ExchangeOrQueueInfo[]) => new Map(all.map((entry) => [entry.name, entry]));

  const exchanges = await list<ExchangeOrQueueInfo>(inVhost('exchanges'));
  const queues = await list<ExchangeOrQueueInfo>(inVhost('queues'));
  const bindings = await list<BindingInfo>(inVhost('bindings'));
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
    bindings: bindings.map(bindingOf),
    defaultQueueType: type === undefined || type === 'undefined' ? 'classic' : type,
  };
}

async function basicAuthOf({ options, connectOptions }: BrokerTarget): Promise<string> {
  const credentials =
    options.credentials &&
    (await fetchCredentials(options.credentials, connectOptions.connectTimeoutMs, new AbortController().signal));
  return `${credentials?.username ?? connectOptions.username}:${credentials?.password ?? connectOptions.password}`;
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

function isList(answer: unknown): boolean {
  return Array.isArray(answer) && answer.every((entry) => typeof entry === 'object' && entry !== null);
}
