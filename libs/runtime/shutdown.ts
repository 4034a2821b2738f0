import type { Consumers } from './consuming/consumers.js';
import type { Environment } from './pipeline/environment.js';
import type { Pipeline } from './pipeline/pipeline.js';
import type { PublishBuffer } from './publishing/publish-buffer.js';
import type { RpcClient } from './rpc/rpc-client.js';
import type { Supervisor } from './topology/supervisor.js';

const DEFAULT_SHUTDOWN_TIMEOUT_MS = 25_000;
/** How long the broker gets to confirm the close. The minimum applies even past the deadline, for the last acks. */
const MAX_CLOSE_MS = 3_000;
const MIN_CLOSE_MS = 250;

interface Parts {
  readonly supervisor: Supervisor;
  readonly consumers: Consumers;
  /** The buffers whose messages are awaited. */
  readonly buffers: readonly PublishBuffer[];
  readonly rpcClient: RpcClient;
  readonly pipeline: Pipeline;
}

/** Under one deadline: stop receivers, hand back what hasn't started, finish handlers, await confirms, close. */
export class Shutdown {
  readonly #timeoutMs: number;
  #deadline: number | undefined;
  #timer: NodeJS.Timeout | undefined;
  #closed: Promise<void> | undefined;

  constructor(
    private readonly parts: Parts,
    private readonly env: Environment,
  ) {
    this.#timeoutMs = env.options.shutdownTimeoutMs ?? DEFAULT_SHUTDOWN_TIMEOUT_MS;
  }

  /** Starts the shutdown's clock. A drain before this has a deadline of its own, and leaves publishing as it was. */
  begin(): void {
    if (this.#deadline !== undefined) return;
    this.#deadline = performance.now() + this.#timeoutMs;
    this.#timer = setTimeout(() => this.#expire(), this.#timeoutMs).unref();
  }

  async drain(): Promise<void> {
    const { consumers } = this.parts;
    const deadline = this.#deadline ?? performance.now() + this.#timeoutMs;
    void consumers.stop();
    if (!(await this.env.changes.until(() => consumers.idle, deadline - performance.now()))) this.#abortHandlers();
    await this.parts.pipeline.drain(deadline - performance.now());
    // The modules that publish are stopped only after this, so what they send from now on isn't waited for.
    await Promise.all(this.parts.buffers.map((buffer) => buffer.awaitCurrent(deadline - performance.now())));
  }

  close(): Promise<void> {
    return (this.#closed ??= this.#close());
  }

  /** For a boot that failed: nothing has been consumed, and nothing is waited for. */
  abandon(): Promise<void> {
    this.#deadline ??= performance.now();
    return this.close();
  }

  async #close(): Promise<void> {
    this.begin();
    await this.drain();
    await Promise.all(this.parts.buffers.map((buffer) => buffer.flush(this.#leftMs)));
    clearTimeout(this.#timer);
    this.#expire();
    await this.parts.supervisor.close(Math.max(MIN_CLOSE_MS, Math.min(MAX_CLOSE_MS, this.#leftMs)));
    // A caller whose publish just failed may have published again.
    this.#expire();
    this.parts.pipeline.close();
    this.env.log.close();
  }

  get #leftMs(): number {
    return (this.#deadline ?? 0) - performance.now();
  }

  /** Handlers go first, so that a request that fails here doesn't cost a handler's message an attempt. */
  #expire(): void {
    this.#abortHandlers();
    this.parts.rpcClient.abandonAll();
    for (const buffer of this.parts.buffers) buffer.expire();
  }

  #abortHandlers(): void {
    const unfinished = this.parts.consumers.all.filter((consumer) => !consumer.idle).map((consumer) => consumer.label);
    if (unfinished.length > 0) this.env.events.emit('drainTimedOut', unfinished, this.#timeoutMs);
    this.parts.consumers.abort();
  }
}
