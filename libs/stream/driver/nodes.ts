import { setMaxListeners } from 'node:events';
import type { ConnectOptions, Endpoint } from '../../core/connect-options.js';
import { AmqpError, messageOf, wrapError } from '../../core/errors.js';
import { withVhost } from '../../core/url.js';
import { deadline } from '../../wire/deadline.js';
import { dial } from '../../wire/dial.js';
import { encodeRequest } from '../codec/commands.js';
import type { NodeAddress } from '../protocol/handshake.js';
import { answeredWith, Code } from '../protocol/responses.js';
import { Session } from '../protocol/session.js';
import { asAdvertised, type AddressResolver } from './options.js';

/** A balancer that picks one of five nodes at random misses a given one this often once in 800 times. */
const MAX_ATTEMPTS = 30;

const GREETING = encodeRequest('peerProperties', 1, { properties: {} });

type Kind = 'publishers' | 'subscriptions';

export function openSession(options: ConnectOptions): Promise<Session> {
  return dial(options, (transport) => new Session(transport, options));
}

const nameOf = ({ host, port }: NodeAddress) => `${host}:${port}`;

function isOn(session: Session, nodes: readonly NodeAddress[]): boolean {
  return nodes.some((node) => nameOf(node) === nameOf(session.handshake.node));
}

/** The sessions behind one driver connection: that to the URL's node, and more as streams need. All end with the first. */
export class Nodes {
  readonly #sessions = new Set<Session>();
  readonly #dialing = new Map<string, Promise<void>>();
  readonly #ending = new AbortController();
  #password: string;

  constructor(
    readonly entry: Session,
    private readonly resolveAddress: AddressResolver,
  ) {
    this.#password = entry.options.password;
    // Each node may have an attempt listening.
    setMaxListeners(0, this.#ending.signal);
    this.#add(entry);
    entry.onEnding = (error) => {
      this.#ending.abort();
      // One that is closing has a deadline of its own, and messages to get out.
      for (const session of this.#sessions) if (session.open) session.end(error);
    };
  }

  /** Calls `use` with a session that is on one of `nodes`, and has room for one more of that kind. */
  async on<T>(nodes: readonly NodeAddress[], kind: Kind, use: (session: Session) => Promise<T>): Promise<T> {
    for (let round = 0; round < MAX_ATTEMPTS; round++) {
      if (!this.entry.open) throw (await this.entry.closed) ?? new AmqpError('CLOSED', 'The connection was closed');
      for (const session of this.#sessions) {
        if (session.open && !session[kind].full && isOn(session, nodes)) return use(session);
      }
      const key = nodes.map(nameOf).sort().join();
      const dialing = this.#dialing.get(key) ?? this.#reachAny(nodes).finally(() => this.#dialing.delete(key));
      this.#dialing.set(key, dialing);
      await dialing;
    }
    throw new AmqpError('CONNECT_FAILED', `Every new connection to ${nameOf(nodes[0])} ended or filled up at once`);
  }

  async refreshCredentials(password: string): Promise<void> {
    const refresh = ({ handshake }: Session) => handshake.logIn(password, 'refresh the credentials');
    await refresh(this.entry);
    this.#password = password;
    await Promise.all([...this.#sessions].filter((session) => session !== this.entry).map(refresh));
  }

  async close(): Promise<void> {
    await Promise.all([...this.#sessions].map((session) => session.close()));
  }

  destroy(): void {
    for (const session of this.#sessions) session.end(undefined);
  }

  #dial(endpoint: Endpoint): Promise<Session> {
    return openSession({ ...this.entry.options, endpoint, password: this.#password, signal: this.#ending.signal });
  }

  #add(session: Session): void {
    const { calls, transport, options } = session;
    this.#sessions.add(session);
    void session.closed.then(() => this.#sessions.delete(session));
    transport.watchSilence?.({
      ping: () => calls.ping(),
      greeting: GREETING,
      isExcused: () => calls.hasSlowCall,
      hasAlarm: () => this.#hasDiskAlarm(options.endpoint),
    });
  }

  /**
   * In a disk alarm, RabbitMQ stops reading its connections without telling them. A new one is still served, and is
   * refused a publisher before the stream's name is even looked at.
   */
  async #hasDiskAlarm(endpoint: Endpoint): Promise<boolean> {
    const spare = await this.#dial(endpoint);
    const drop = () => spare.end(undefined);
    this.#ending.signal.addEventListener('abort', drop);
    const answer = await spare.calls
      .make('declarePublisher', { id: 0, producer: '', stream: '' }, 'look for an alarm')
      .catch((error: unknown) => error);
    void spare.close().then(() => this.#ending.signal.removeEventListener('abort', drop));
    return answeredWith(answer, Code.preconditionFailed);
  }

  /** Starts at a random one, which spreads readers over the replicas. */
  async #reachAny(nodes: readonly NodeAddress[]): Promise<void> {
    const first = Math.floor(Math.random() * nodes.length);
    let failure: unknown;
    for (const node of [...nodes.slice(first), ...nodes.slice(0, first)]) {
      try {
        return await this.#reach(node, nodes);
      } catch (error) {
        failure = error;
      }
    }
    if (!this.entry.open) return;
    const message =
      `Cannot reach the node that calls itself ${nodes.map(nameOf).join(' or ')}: ${messageOf(failure)}. ` +
      "Set the broker's stream.advertised_host, or give rabbitStream() an addressResolver";
    throw wrapError('CONNECT_FAILED', message, failure);
  }

  async #reach(node: NodeAddress, acceptable: readonly NodeAddress[]): Promise<void> {
    const { options } = this.entry;
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const { host, port } = await this.#addressOf(node);
      const endpoint = withVhost({ ...options.endpoint, host, port }, options.endpoint.vhost);
      const session = await this.#dial(endpoint);
      if (this.entry.open && isOn(session, acceptable)) return this.#add(session);
      await session.close();
    }
    throw new AmqpError('CONNECT_FAILED', `other nodes answered ${MAX_ATTEMPTS} times`);
  }

  async #addressOf(node: NodeAddress): Promise<NodeAddress> {
    const { endpoint, connectTimeoutMs } = this.entry.options;
    const entry = { host: endpoint.host, port: endpoint.port };
    // A second session to the entry node goes the way that is known to work.
    if (isOn(this.entry, [node]) && this.resolveAddress === asAdvertised) return entry;
    const { signal } = this.#ending;
    signal.throwIfAborted();
    let giveUp!: () => void;
    const late = new Promise<never>((_, reject) => {
      const problem = `addressResolver gave no answer within ${connectTimeoutMs} ms`;
      giveUp = () => reject(new AmqpError('CONNECT_FAILED', problem));
    });
    const cancel = deadline(connectTimeoutMs, giveUp);
    signal.addEventListener('abort', giveUp);
    try {
      const address = await Promise.race([this.resolveAddress(node, entry), late]);
      if (typeof address?.host === 'string' && Number.isInteger(address.port)) return address;
      throw new AmqpError('CONFIG_INVALID', 'addressResolver must give { host, port }');
    } finally {
      cancel();
      signal.removeEventListener('abort', giveUp);
    }
  }
}
