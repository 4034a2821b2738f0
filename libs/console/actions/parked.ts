/** Everything that opens a dead queue. */
import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { messageOf } from '../../core/errors.js';
import { exportLineOf, predicateOf, within } from '../../runtime/index.js';
import type { DeadLetter, DeadLetterCriteria, DeadLetterGroup } from '../../runtime/index.js';
import { HttpError, respond, type ConsoleResponse } from '../http/messages.js';
import type { ActionKind, Filter, GroupView, LetterRow, Listing, ListRequest } from '../protocol.js';
import type { Progress, ReadLine, ReplayRequest, Selection } from '../protocol.js';
import type { Figures } from '../state/figures.js';
import { NOT_CONNECTED, type WatchedQueue } from '../state/watched.js';
import type { Action, Activity, Watch, Work } from './activity.js';
import { changesOf, cut, rowOf, viewOf } from './letters.js';

const PAGE_SIZE = 25;
const MAX_GROUPS = 200;
/** A read may wait long for its turn, and a proxy cuts a response that is silent. */
const KEEP_ALIVE_MS = 5_000;
/** Until a download goes on, the messages that were read stay hidden from everyone else. */
const STALLED_DOWNLOAD_MS = 60_000;

/** One user's work on one queue's parked messages. */
export class ParkedMessages {
  readonly #deadLetters;
  readonly #bodies;

  constructor(
    private readonly queue: WatchedQueue,
    private readonly activity: Activity,
    private readonly figures: Figures,
    private readonly user: string,
  ) {
    if (!queue.parks) throw new HttpError(404, `The queue '${queue.label}' parks no messages`);
    const { deadLetters, env, supervisor } = queue.connection.runtime;
    const { current, error } = supervisor.consuming;
    if (!current && error) throw new HttpError(503, `${NOT_CONNECTED}: ${error.message}`);
    this.#deadLetters = deadLetters;
    this.#bodies = env.bodies;
  }

  /** One pass gives both the groups and a page of the messages. */
  list({ filter, page }: ListRequest): ConsoleResponse {
    return this.#read(describe(filter), async (watch): Promise<Listing> => {
      const matches = predicateFor(filter);
      const letters: LetterRow[] = [];
      let count = 0;
      const choose = (letter: DeadLetter): boolean => {
        if (!matches(letter)) return false;
        if (Math.floor(count++ / PAGE_SIZE) === page - 1) letters.push(rowOf(letter, this.#bodies));
        return true;
      };
      const groups = (await this.#deadLetters.summary(this.queue.name, { ...watch, filter: choose })).map(groupView);
      const times = groups.flatMap(({ lastFailedAt }) => lastFailedAt ?? []);
      const lastFailedAt = times.length > 0 ? Math.max(...times) : undefined;
      const largest = groups.slice(0, MAX_GROUPS);
      return { count, lastFailedAt, groups: largest, groupCount: groups.length, pageSize: PAGE_SIZE, letters };
    });
  }

  /** The result is `null` if the message is no longer parked. */
  show(fingerprint: string): ConsoleResponse {
    return this.#read(describe({ fingerprint: [fingerprint] }), async (watch) => {
      const found = await this.#deadLetters.list(this.queue.name, { ...watch, filter: { fingerprint }, limit: 1 });
      return found.length > 0 ? viewOf(found[0], this.#bodies) : null;
    });
  }

  replay(request: ReplayRequest): Action {
    const { filter, limit, ratePerSecond, edit: changes } = request;
    if (changes && (filter.fingerprint?.length !== 1 || limit !== 1))
      throw new HttpError(400, 'An edit is for one message: give its fingerprint, and a limit of 1');
    const edit = changes && ((letter: DeadLetter) => changesOf(changes, letter, this.#bodies));
    const notes = [ratePerSecond && `${ratePerSecond} per second`, changes && describeEdit(changes)];
    return this.#start('replay', request, notes, (watch) =>
      this.#deadLetters.replay(this.queue.name, { ...watch, filter: predicateFor(filter), limit, ratePerSecond, edit }),
    );
  }

  purge(request: Selection): Action {
    const { filter, limit } = request;
    return this.#start('purge', request, [], (watch) =>
      this.#deadLetters.purge(this.queue.name, { ...watch, filter: predicateFor(filter), limit }),
    );
  }

  /** The messages go out as they are read, at the pace of the download. */
  export(request: Selection): ConsoleResponse {
    const file = new PassThrough();
    const stalled = () => new Error(`The download made no progress for ${STALLED_DOWNLOAD_MS} ms`);
    const action = this.#start('export', request, [], (watch) => {
      const { signal } = watch;
      const options = { ...watch, filter: predicateFor(request.filter), limit: request.limit };
      return this.#deadLetters.each(this.queue.name, options, async (letter) => {
        if (file.write(`${exportLineOf(letter)}\n`)) return;
        await within(once(file, 'drain'), STALLED_DOWNLOAD_MS, signal, stalled).catch((error: unknown) => {
          if (!signal.aborted) throw error;
        });
      });
    });
    file.on('error', () => undefined).on('close', () => action.stop());
    void action.ended.then(() => (action.view.state === 'done' ? file.end() : file.destroy(new Error('Incomplete'))));
    const name = `${this.queue.name.replace(/[^\w.-]+/g, '_')}.dead.jsonl`;
    return respond('application/jsonl', file, 200, { 'content-disposition': `attachment; filename="${name}"` });
  }

  /** Progress and result share the response, so a read works whichever replica gets it, and ends if the client leaves. */
  #read<T>(detail: string, work: (watch: Watch) => Promise<T>): ConsoleResponse {
    const lines = new PassThrough();
    const stopping = new AbortController();
    const { signal } = stopping;
    const lineOf = (line: ReadLine<T>) => `${JSON.stringify(line)}\n`;
    const offer = (text: string) => void (lines.writableNeedDrain || lines.write(text));
    const onProgress = (progress: Progress) => offer(lineOf({ progress }));
    const what = `the parked messages of '${this.queue.name}' (${detail})`;
    const reading = this.activity.read(this.user, what, stopping, () =>
      this.figures.during(this.queue, work({ signal, onProgress })),
    );
    const timer = setInterval(() => offer('\n'), KEEP_ALIVE_MS).unref();
    lines.on('close', () => stopping.abort());
    void reading
      .then((result) => lineOf(signal.aborted ? { error: 'The read was stopped' } : { result }))
      .catch((error: unknown) => lineOf({ error: messageOf(error) }))
      .then((last) => {
        clearInterval(timer);
        lines.end(last);
      });
    return respond('application/jsonl', lines);
  }

  #start(kind: ActionKind, { filter, limit }: Selection, notes: unknown[], work: Work): Action {
    const { name, ref } = this.queue;
    const detail = [describe(filter), limit && `at most ${limit}`, ...notes].filter(Boolean).join(', ');
    const title = `${kind} of the parked messages of '${name}'`;
    const intent = { kind, target: ref, title, detail, user: this.user, expected: limit };
    return this.activity.start(intent, (watch) => this.figures.during(this.queue, work(watch)));
  }
}

function predicateFor({ parkedUntil = Infinity, ...criteria }: Filter): (letter: DeadLetter) => boolean {
  const matches = predicateOf(criteria as DeadLetterCriteria);
  return (letter) => (letter.failedAt?.getTime() ?? 0) <= parkedUntil && matches(letter);
}

function describe({ parkedUntil: _, fingerprint, ...criteria }: Filter): string {
  const parts = Object.entries(criteria).map(([name, value]) => `${name} ${JSON.stringify(value)}`);
  if (fingerprint) parts.push(`fingerprint ${fingerprint.join(' ')}`);
  return parts.join(', ') || 'all';
}

/** Names what was changed, and never the values. */
function describeEdit({ body, headers = {} }: NonNullable<ReplayRequest['edit']>): string {
  const names = Object.keys(headers).map((name) => `header ${name}`);
  return `edited: ${[...(body === undefined ? [] : ['payload']), ...names].join(' and ') || 'nothing'}`;
}

function groupView({ id, count, reason, handler, error, firstFailedAt, lastFailedAt }: DeadLetterGroup): GroupView {
  const times = { firstFailedAt: firstFailedAt?.getTime(), lastFailedAt: lastFailedAt?.getTime() };
  return { id, count, reason: cut(reason), handler: cut(handler), error: cut(error), ...times };
}
