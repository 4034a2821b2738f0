import { MIB } from '../../core/message.js';
import { Monitor, type Runtime } from '../../runtime/index.js';
import type { OutboxRelayOptions } from '../options.js';
import { reasonOf, type Tables } from '../tables/tables.js';
import { Window, type WindowListener } from './window.js';

interface Step {
  readonly lease: 'mine' | 'free' | 'other';
  /** Counts up while the database keeps what it was told. */
  readonly step?: number;
  /** Of the rows to send next, as an SQL array. */
  readonly ids?: string | null;
  /** The next step may find more at once. */
  readonly more?: boolean;
}

const MAX_WINDOW_BYTES = 16 * MIB;
const MAX_EXPECTED = 1_000;
const MIN_POLL_MS = 2;
const ERROR_PAUSE_MS = 1_000;
/** For how long a drain goes on taking rows, so that what the last handlers wrote goes out too. */
const LAST_ROWS_MS = 1_000;

/**
 * Sends what is in the table. One replica at a time holds the lease, and only while it has rows. Each statement
 * stands alone, so no transaction is open while the broker confirms.
 */
export class Relay {
  readonly #changes = new Monitor();
  #window: Window;
  /** Set while it holds the lease. */
  #lastStep: number | undefined;
  /** Written here, in transactions whose commits we aren't told of. */
  readonly #expected = new Set<string | undefined>();
  #writtenAt = 0;
  #woken = false;
  #running: Promise<void> | undefined;
  #drain: { readonly takesUntil: number; readonly deadline: number } | undefined;

  constructor(
    private readonly tables: Tables,
    private readonly runtime: Runtime,
    private readonly options: Required<OutboxRelayOptions>,
    private readonly onGivenUp: () => void,
  ) {
    this.#window = this.#newWindow();
  }

  start(): void {
    let wasOnline = false;
    this.runtime.env.changes.observe(() => {
      if (wasOnline !== this.#online) this.wake();
      wasOnline = this.#online;
    });
    this.#running = this.#run();
  }

  wake(): void {
    this.#woken = true;
    this.#changes.notify();
  }

  /** Polls often until this message shows up, and less and less often as its transaction stays open. */
  expect(messageId: string): void {
    if (this.#expected.size < MAX_EXPECTED) this.#expected.add(messageId);
    this.#writtenAt = performance.now();
    this.#changes.notify();
  }

  /** Resolves once the relay has made its last query. */
  async drain(leftMs: number): Promise<void> {
    const now = performance.now();
    this.#drain ??= { takesUntil: now + Math.min(LAST_ROWS_MS, leftMs / 2), deadline: now + leftMs * 0.8 };
    this.wake();
    await this.#running;
  }

  get canSend(): boolean {
    return this.#online && this.#drain === undefined;
  }

  get #holds(): boolean {
    return this.#lastStep !== undefined;
  }

  get #online(): boolean {
    const { connection, publishing } = this.runtime.supervisor;
    return connection !== undefined && publishing.blocked === undefined;
  }

  async #run(): Promise<void> {
    for (;;) {
      const drain = this.#drain;
      const now = performance.now();
      this.#woken = false;
      const sends = this.#online && now < (drain?.deadline ?? Infinity);
      try {
        const more = (sends || this.#holds) && (await this.#step(sends, now < (drain?.takesUntil ?? Infinity)));
        if (drain && !this.#holds && !more) break;
        await this.#pause(more);
      } catch (error) {
        this.runtime.env.log.error('the outbox', `The outbox's relay can't use the database: ${reasonOf(error)}`);
        if (this.#drain) break;
        await this.#changes.until(() => this.#drain !== undefined, ERROR_PAUSE_MS);
      }
    }
    this.#window.close();
  }

  /** Resolves with whether more rows may be there. */
  async #step(sends: boolean, takes: boolean): Promise<boolean> {
    const window = this.#window;
    // Another replica may have a connection, so one that can't send gives its rows up.
    if (!sends) window.close();
    const { batchSize, leaseMs } = this.options;
    const [confirmed, failures] = [window.confirmed.length, window.failures.length];
    const bytes = MAX_WINDOW_BYTES - window.bytes;
    // Two batches, so that one is read while the other is confirmed.
    const room = Math.max(0, Math.min(batchSize, 2 * batchSize - window.taken.size));
    const limit = sends && takes && bytes > 0 ? room : 0;
    let step: Step;
    try {
      step = await this.tables.call<Step>('relay', {
        holder: window.holder,
        lastStep: this.#lastStep,
        confirmed: `{${window.confirmed.map(({ id }) => id).join()}}`,
        taken: `{${sends ? [...window.taken].join() : ''}}`,
        failures: window.failures,
        limit,
        leaseMs,
      });
    } catch (error) {
      if (!sends) this.#startOver();
      throw error;
    }
    if (step.lease !== 'other') {
      window.confirmed.splice(0, confirmed);
      this.#report(window.failures.splice(0, failures));
    }
    if (step.lease === 'mine') {
      this.#lastStep = step.step;
      if (step.ids) window.add(await this.tables.read(step.ids, bytes));
    } else {
      this.#startOver();
      // Or relays that keep taking the lease from each other would send the same rows for ever.
      const sent = window.confirmed.map(({ id, envelope }) => [id, envelope] as const);
      if (sent.length > 0) await this.tables.call('delete_sent', Object.fromEntries(sent));
    }
    return sends && takes && step.more === true;
  }

  async #pause(more: boolean): Promise<void> {
    const { batchSize, pollMs, leaseMs } = this.options;
    const window = this.#window;
    const started = performance.now();
    const isDue = () =>
      this.#woken ||
      window.failures.length > 0 ||
      (window.taken.size === 0 && (more || this.#holds)) ||
      window.confirmed.length >= batchSize ||
      (more && window.taken.size <= batchSize && window.bytes < MAX_WINDOW_BYTES / 2);
    let until = started + (this.#holds ? Math.min(pollMs, leaseMs / 3) : pollMs);
    for (;;) {
      const writtenAt = this.#writtenAt;
      const now = performance.now();
      if (now - writtenAt > 2 * pollMs) this.#expected.clear();
      if (this.#expected.size > 0) until = Math.min(until, now + Math.max(MIN_POLL_MS, (now - writtenAt) / 2));
      if (this.#drain && this.#holds) until = Math.min(until, this.#drain.deadline);
      const changed = await this.#changes.until(() => isDue() || this.#writtenAt !== writtenAt, until - now);
      if (!changed || isDue() || performance.now() >= until) return;
    }
  }

  #report(failures: Window['failures']): void {
    for (const { attempts, retryMs, error } of failures) {
      if (retryMs !== undefined) continue;
      this.runtime.env.log.error(
        'failed outbox messages',
        `The outbox keeps a message as failed after attempt ${attempts}: ${error}`,
      );
    }
    if (failures.some(({ retryMs }) => retryMs === undefined)) this.onGivenUp();
  }

  #startOver(): void {
    this.#window.close();
    this.#window = this.#newWindow();
    this.#lastStep = undefined;
  }

  #newWindow(): Window {
    const listener: WindowListener = {
      onSending: (messageId) => void this.#expected.delete(messageId),
      onConfirmed: () => this.#changes.notify(),
      onFailed: ({ retryMs, error }) => {
        if (retryMs !== undefined)
          this.runtime.env.log.warn('outbox retries', `The outbox tries a message again in ${retryMs} ms: ${error}`);
        this.#changes.notify();
      },
    };
    return new Window(this.runtime.publisher, this.options.retryDelaysMs, listener);
  }
}
