import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { messageOf } from '../core/errors.js';
import { parse, type Schema } from '../core/schema.js';
import { reasonOf } from '../outbox/tables/tables.js';
import { printable, stackOf, type LogSink } from '../runtime/index.js';
import { Activity, type Action } from './actions/activity.js';
import { ParkedMessages } from './actions/parked.js';
import { HttpError, inputOf, json, refusalOf, type ConsoleRequest, type ConsoleResponse } from './http/messages.js';
import { originOf } from './http/origin.js';
import { pageResponse } from './http/page.js';
import * as requests from './http/requests.js';
import type { Overview, QueueRef } from './protocol.js';
import { Figures, type Outbox } from './state/figures.js';
import { SAMPLE_EVERY_MS } from './state/history.js';
import { topologyOf } from './state/topology.js';
import { findQueue, type WatchedConnection } from './state/watched.js';

export interface ConsoleSetup {
  readonly connections: () => readonly WatchedConnection[];
  readonly outbox?: Outbox | undefined;
  readonly readOnly: boolean;
  readonly log: LogSink;
}

interface Endpoint {
  readonly method: 'GET' | 'POST';
  /** `look` takes no message. `read` takes parked messages and puts them back. */
  readonly access: 'look' | 'read' | 'change';
  readonly run: (input: unknown, user: string) => ConsoleResponse | Promise<ConsoleResponse>;
}

/** The console's server side, for Nest and for the command. Whoever calls it has decided that the user may come in. */
export class WebConsole {
  readonly #replica = { id: randomUUID(), host: hostname(), pid: process.pid };
  readonly #figures: Figures;
  readonly #activity: Activity;
  #page: ConsoleResponse | undefined;
  #sampling: NodeJS.Timeout | undefined;

  readonly #endpoints: Readonly<Record<string, Endpoint>> = {
    overview: { method: 'GET', access: 'look', run: async () => json(await this.#overview()) },
    topology: { method: 'GET', access: 'look', run: () => json(this.setup.connections().map(topologyOf)) },
    list: read('POST', requests.listRequest, (input, user) => this.#parked(input, user).list(input)),
    letter: read('POST', requests.letterRequest, (input, user) => this.#parked(input, user).show(input.fingerprint)),
    // A link, since only then does a browser write a large download straight to disk.
    export: read('GET', requests.exportRequest, (input, user) => this.#parked(input, user).export(input)),
    // In a read-only console, the only actions to stop are exports.
    stop: read('POST', requests.stopRequest, ({ id, replica }, user) => {
      this.#checkReplica(replica);
      return json(this.#activity.stop(id, user).view);
    }),
    replay: change(requests.replayRequest, (input, user) => this.#parked(input, user).replay(input)),
    purge: change(requests.purgeRequest, (input, user) => this.#parked(input, user).purge(input)),
    pause: change(requests.controlRequest, (input, user) => this.#control('pause', input, user)),
    resume: change(requests.controlRequest, (input, user) => this.#control('resume', input, user)),
    retry: change(requests.outboxRequest, ({ messageIds }, user) => this.#inOutbox('retry', messageIds, user)),
    discard: change(requests.outboxRequest, ({ messageIds }, user) => this.#inOutbox('discard', messageIds, user)),
  };

  constructor(private readonly setup: ConsoleSetup) {
    this.#figures = new Figures(setup.connections, setup.outbox);
    this.#activity = new Activity(setup.log, () => this.#figures.expire());
  }

  start(): void {
    if (this.#sampling) return;
    const sample = () => this.#figures.history.sample(this.setup.connections());
    this.#sampling = setInterval(sample, SAMPLE_EVERY_MS).unref();
    sample();
  }

  close(): Promise<void> {
    clearInterval(this.#sampling);
    return this.#activity.close();
  }

  page(): ConsoleResponse {
    return (this.#page ??= pageResponse());
  }

  /** Answers a request for `api/<name>`, and never rejects. */
  async answer(name: string, request: ConsoleRequest): Promise<ConsoleResponse> {
    try {
      const endpoint = this.#endpointFor(name, request);
      return await endpoint.run(await inputOf(request), request.user);
    } catch (error) {
      const refusal = refusalOf(error);
      if (refusal) return refusal;
      this.setup.log.error(printable(`The console failed at '${name}': ${messageOf(error)}`), stackOf(error));
      return json({ error: `The console failed; the log has the cause` }, 500);
    }
  }

  #endpointFor(name: string, { raw, user }: ConsoleRequest): Endpoint {
    if (!Object.hasOwn(this.#endpoints, name)) throw new HttpError(404, 'The console has no such endpoint');
    const endpoint = this.#endpoints[name];
    if (raw.method !== endpoint.method) throw new HttpError(405, `'${name}' takes a ${endpoint.method}`);
    const refuse = (why: string): never => {
      if (endpoint.access !== 'look') this.#activity.refused(user, name, why);
      throw new HttpError(403, why);
    };
    const origin = originOf(raw.headers);
    if (origin === 'foreign' || (origin === 'unknown' && endpoint.access !== 'look'))
      refuse(`The request didn't come from the console's own page. A proxy must pass the Host header on`);
    if (endpoint.access === 'change' && this.setup.readOnly) refuse('This console is read-only');
    return endpoint;
  }

  async #overview(): Promise<Overview> {
    // Taken first, so that an action which shows as done is also in the figures.
    const actions = this.#activity.views;
    const figures = await this.#figures.read();
    const inApp = this.setup.connections().every(({ remote }) => remote === undefined);
    return { ...figures, actions, inApp, replica: this.#replica, readOnly: this.setup.readOnly, now: Date.now() };
  }

  #parked(ref: QueueRef, user: string): ParkedMessages {
    return new ParkedMessages(findQueue(this.setup.connections(), ref), this.#activity, this.#figures, user);
  }

  #control(kind: 'pause' | 'resume', input: QueueRef & { replica: string }, user: string): Action {
    this.#checkReplica(input.replica);
    const { consumers, connection, ref, label, isPausable } = findQueue(this.setup.connections(), input);
    if (!isPausable) throw new HttpError(409, `This process runs none of the app's handlers on '${label}'`);
    return this.#activity.start({ kind, target: ref, title: `${kind} of '${label}'`, user }, async () => {
      const each = consumers.map((consumer) =>
        kind === 'pause' ? consumer.pause('user') : connection.runtime.resume(consumer.plan.defaultHandler.name),
      );
      await Promise.all(each);
    });
  }

  #inOutbox(kind: 'retry' | 'discard', messageIds: readonly string[], user: string): Action {
    const { outbox } = this.setup;
    if (outbox === undefined) throw new HttpError(404, 'This app has no outbox');
    const title = `${kind} of failed messages in the outbox`;
    return this.#activity.start({ kind, target: undefined, title, detail: messageIds.join(' '), user }, () =>
      outbox[kind](messageIds).catch((error: unknown) => Promise.reject(new Error(reasonOf(error)))),
    );
  }

  /** Behind a load balancer, the request may have reached another process than the one that the user is looking at. */
  #checkReplica(id: string): void {
    if (id !== this.#replica.id)
      throw new HttpError(409, 'Another replica got this request. Use sticky sessions, or connect to one replica');
  }
}

function read<T>(
  method: Endpoint['method'],
  schema: Schema<T>,
  run: (input: T, user: string) => ConsoleResponse,
): Endpoint {
  return { method, access: 'read', run: (input, user) => run(parse(schema, input, 'Invalid request'), user) };
}

/** Answers as soon as the action has begun. The overview tells how it goes on. */
function change<T>(schema: Schema<T>, start: (input: T, user: string) => Action): Endpoint {
  return { ...read('POST', schema, (input, user) => json(start(input, user).view, 202)), access: 'change' };
}
