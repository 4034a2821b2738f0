/** Runs what users ask for, logs each action, and remembers the latest. */
import { randomUUID } from 'node:crypto';
import { messageOf } from '../../core/errors.js';
import { inCleanContext, printable, type LogSink } from '../../runtime/index.js';
import { HttpError } from '../http/messages.js';
import type { ActionView, Progress } from '../protocol.js';
import { cut } from './letters.js';

/** Actions that run at once, and reads too. */
export const MAX_RUNNING = 8;
export const MAX_REMEMBERED = 50;
const MAX_TEXT_LENGTH = 1_000;

export type Intent = Pick<ActionView, 'kind' | 'target' | 'title' | 'user'> &
  Partial<Pick<ActionView, 'detail' | 'expected'>>;

export interface Watch {
  readonly signal: AbortSignal;
  readonly onProgress: (progress: Progress) => void;
}

/** Resolves with the number of messages, where the action is about messages. */
export type Work = (watch: Watch) => Promise<number | void>;

export class Action {
  /** Resolves when it is over, however it ended. */
  readonly ended: Promise<void>;
  view: ActionView;

  readonly #stopping = new AbortController();

  constructor({ detail = '', expected, ...intent }: Intent, work: Work) {
    this.view = {
      ...intent,
      id: randomUUID(),
      detail: cut(detail, MAX_TEXT_LENGTH),
      expected,
      state: 'running',
      startedAt: Date.now(),
      endedAt: undefined,
      progress: undefined,
      error: undefined,
    };
    this.ended = this.#run(work);
  }

  get isOver(): boolean {
    return this.view.endedAt !== undefined;
  }

  stop(): void {
    if (this.isOver) return;
    this.#update({ state: 'stopping' });
    this.#stopping.abort();
  }

  async #run(work: Work): Promise<void> {
    const { signal } = this.#stopping;
    try {
      const count = await work({ signal, onProgress: (progress) => this.#update({ progress }) });
      if (count !== undefined) this.#update({ progress: { read: count, total: count, ...this.view.progress, count } });
      this.#update({ state: signal.aborted ? 'stopped' : 'done', endedAt: Date.now() });
    } catch (error) {
      this.#update({ state: 'failed', endedAt: Date.now(), error: cut(messageOf(error), MAX_TEXT_LENGTH) });
    }
  }

  #update(changes: Partial<ActionView>): void {
    this.view = { ...this.view, ...changes };
  }
}

export class Activity {
  /** Newest first. */
  #actions: Action[] = [];
  readonly #reads = new Map<AbortController, Promise<unknown>>();
  #closed = false;

  constructor(
    /** Not the runtime's log, which leaves lines out when there are many. */
    private readonly sink: LogSink,
    private readonly onEnded: () => void,
  ) {}

  get views(): ActionView[] {
    return this.#actions.map(({ view }) => view);
  }

  /** The action outlives the request, and so doesn't keep its async context. */
  start(intent: Intent, work: Work): Action {
    this.#admit(this.#actions.filter(({ isOver }) => !isOver).length, 'actions are running; stop one, or wait');
    const { user, title, detail } = intent;
    this.#log('log', `${user} began the ${title}${detail ? ` (${detail})` : ''}`);
    const action = inCleanContext(() => new Action(intent, work));
    const kept = this.#actions.filter(({ isOver }) => isOver).slice(0, MAX_REMEMBERED - MAX_RUNNING);
    this.#actions = [action, ...this.#actions.filter((one) => !one.isOver || kept.includes(one))];
    void action.ended.then(() => {
      const { state, progress, error } = action.view;
      const outcome = { done: 'is done', stopped: 'was stopped' }[state as string] ?? `failed: ${error}`;
      const count = progress ? ` (messages: ${progress.count})` : '';
      this.#log(error === undefined ? 'log' : 'warn', `The ${title} by ${user} ${outcome}${count}`);
      this.onEnded();
    });
    return action;
  }

  stop(id: string, user: string): Action {
    const action = this.#actions.find(({ view }) => view.id === id);
    if (action === undefined) throw new HttpError(404, 'There is no such action on this replica');
    if (!action.isOver) this.#log('log', `${user} asked to stop the ${action.view.title}`);
    action.stop();
    return action;
  }

  /** A read is logged and bounded as an action is, but only its own request follows it. Throws if there are too many. */
  read<T>(user: string, what: string, stopping: AbortController, work: () => Promise<T>): Promise<T> {
    this.#admit(this.#reads.size, 'reads are running; try again in a moment');
    this.#log('log', `${user} read ${what}`);
    const reading = work().finally(() => this.#reads.delete(stopping));
    this.#reads.set(stopping, reading);
    return reading;
  }

  refused(user: string, name: string, why: string): void {
    this.#log('warn', `Refused '${name}' for ${user}: ${why}`);
  }

  /** Stops everything, and resolves once what was taken is back in its queue. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const action of this.#actions) action.stop();
    for (const stopping of this.#reads.keys()) stopping.abort();
    await Promise.allSettled([...this.#actions.map(({ ended }) => ended), ...this.#reads.values()]);
  }

  #admit(running: number, whenFull: string): void {
    if (this.#closed) throw new HttpError(503, 'This replica is shutting down');
    if (running >= MAX_RUNNING) throw new HttpError(429, `${running} ${whenFull}`);
  }

  #log(level: 'log' | 'warn', line: string): void {
    this.sink[level](printable(cut(line, 2 * MAX_TEXT_LENGTH)));
  }
}
