import { setImmediate as nextTurn } from 'node:timers/promises';
import { mayBeCompressed, type Inflated } from '../../message/compression.js';
import type { HandlerCall, IncomingMessage, Invoke } from '../../message/handler-call.js';
import type { Environment } from '../../pipeline/environment.js';
import type { HandlerPlan } from '../../plan/plan.js';
import { Mutex } from '../../support/mutex.js';
import { afterwards } from '../../support/promises.js';
import { Claim, PROCESS_BUDGET as budget } from './budget.js';
import { depthOf, hasNestedRequests, serveAt } from './request-depth.js';

/** A body that decodes from no more than this doesn't count against the budget. */
const SMALL_BYTES = 64 * 1024;
const LONG_WAIT_MS = 60_000;

/** What one call of the handler holds: its share of the budget, and its decompressed bodies until they are decoded. */
class Share extends Claim {
  readonly inflated = new Map<Buffer, Inflated>();
}

/** Starts one handler's calls in order, each once the budget has room for its payloads and they are decompressed. */
export class Admission {
  /** For each depth, the calls that couldn't start at once. Later ones line up behind them. */
  readonly #lines = new Map<number, Mutex>();
  /** Decompressed sizes, so that an item that didn't fit into one part of a batch isn't measured again. */
  readonly #sizes = new WeakMap<Buffer, number | Error>();

  constructor(
    private readonly handler: HandlerPlan,
    /** Decodes the payloads before it returns, and calls the handler. */
    private readonly next: Invoke,
    private readonly env: Environment,
  ) {}

  readonly invoke: Invoke = (call) => {
    if (this.#lines.size === 0 && !hasNestedRequests() && call.messages.every(this.#isSmall)) return this.next(call);
    const share = new Share(this, this.handler.batch ? 0 : depthOf(call.messages[0].context.properties));
    if (!this.#lines.has(share.depth) && call.messages.every((message) => this.#admitNow(message, share))) {
      return this.#run(call, share);
    }
    budget.release(share);
    return this.#runLater(call, share.depth);
  };

  readonly #isSmall = ({ context: { body, properties } }: IncomingMessage): boolean =>
    body.length <= SMALL_BYTES && !(mayBeCompressed(properties) && this.env.bodies.compressed(body, properties));

  #admitNow(message: IncomingMessage, share: Share): boolean {
    const { body, properties } = message.context;
    const compressed = this.env.bodies.compressed(body, properties);
    if (compressed === undefined) return takeNow(share, this.#plainSizeOf(message));
    const inflated = compressed.inflateIfQuick();
    if (inflated === undefined) return false;
    share.inflated.set(body, inflated);
    return !Buffer.isBuffer(inflated) || takeNow(share, inflated.length);
  }

  /** A batch that doesn't fit as a whole goes to the handler in parts, one after the other. */
  async #runLater(call: HandlerCall, depth: number): Promise<unknown> {
    const leaveLine = await this.#joinLine(depth);
    try {
      for (let rest = call.messages; ;) {
        const share = new Share(this, depth);
        const part = await this.#admitSome(rest, share);
        if (rest[0].session.stopped) return handBack(rest, share);
        rest = rest.slice(part.length);
        if (rest.length === 0) {
          leaveLine();
          return this.#run(this.handler.batch ? callWith(call, part) : call, share);
        }
        await this.#run(callWith(call, part), share);
        // Or a later part's failure would have this one run again.
        if (this.handler.options.ack !== 'manual') for (const { context } of part) context.ack();
      }
    } finally {
      leaveLine();
    }
  }

  async #joinLine(depth: number): Promise<() => void> {
    const line = this.#lines.get(depth) ?? new Mutex();
    this.#lines.set(depth, line);
    const unlock = await line.lock();
    return () => {
      unlock();
      if (!line.locked && this.#lines.get(depth) === line) this.#lines.delete(depth);
    };
  }

  /** The first messages, as many as fit. That is at least one, unless their consumer stops. */
  async #admitSome(messages: readonly IncomingMessage[], share: Share): Promise<readonly IncomingMessage[]> {
    let count = 0;
    while (count < messages.length && !messages[0].session.stopped && (await this.#admit(messages[count], share)))
      count++;
    // Parsing blocks the event loop, which must get a turn between two large bodies.
    if (share.bytes > 0) await nextTurn();
    return messages.slice(0, count);
  }

  async #admit(message: IncomingMessage, share: Share): Promise<boolean> {
    const { body, properties } = message.context;
    const compressed = this.env.bodies.compressed(body, properties);
    if (compressed === undefined) return this.#take(share, this.#plainSizeOf(message), message);
    const known = this.#sizes.get(body);
    const quick = known === undefined ? compressed.inflateIfQuick() : undefined;
    const size = known ?? sizeOf(quick) ?? (await compressed.measure());
    this.#sizes.set(body, size);
    if (typeof size === 'number' && !(await this.#take(share, size, message))) return false;
    share.inflated.set(body, quick ?? (typeof size === 'number' ? await compressed.inflate(size) : size));
    return true;
  }

  /** Only a share that holds nothing waits, or two batches could wait for each other. */
  async #take(share: Share, bytes: number, { session }: IncomingMessage): Promise<boolean> {
    if (takeNow(share, bytes)) return true;
    if (share.bytes > 0 || session.stopped) return false;
    const unobserve = session.progress.observe(() => session.stopped && budget.release(share));
    const timer = setTimeout(() => this.#warnOfWait(bytes), LONG_WAIT_MS).unref();
    const granted = await budget.wait(share, bytes);
    clearTimeout(timer);
    unobserve();
    return granted;
  }

  #run(call: HandlerCall, share: Share): unknown {
    const decodeAndCall = (): unknown => {
      try {
        return this.env.bodies.withInflated(share.inflated, () => this.next(call));
      } finally {
        share.inflated.clear();
      }
    };
    if (share.bytes === 0 && share.depth <= 1) return decodeAndCall();
    const work = share.depth === 0 ? decodeAndCall : () => serveAt(share.depth, decodeAndCall);
    return afterwards(work, () => budget.release(share));
  }

  /** A handler that reads bodies by itself may parse any of them. */
  #plainSizeOf({ context: { body, properties } }: IncomingMessage): number {
    return this.handler.decode || this.env.bodies.isParsed(body, properties) ? body.length : 0;
  }

  #warnOfWait(bytes: number): void {
    const problem = `${this.handler.name} has waited ${LONG_WAIT_MS} ms to decode a body of ${bytes} bytes`;
    const reason = `running handlers hold the ${budget.maxBytes} bytes that this heap allows for large payloads`;
    this.env.log.warn('large bodies', `${problem}: ${reason}. Look for one that hangs, or raise --max-old-space-size`);
  }
}

function takeNow(share: Share, bytes: number): boolean {
  return bytes <= SMALL_BYTES || budget.tryTake(share, bytes);
}

function sizeOf(inflated: Inflated | undefined): number | Error | undefined {
  return Buffer.isBuffer(inflated) ? inflated.length : inflated;
}

function callWith(call: HandlerCall, messages: readonly IncomingMessage[]): HandlerCall {
  return { ...call, messages, context: messages.map(({ context }) => context) };
}

/** They haven't started, so they go back unanswered like the others that a pause or a drain finds waiting. */
function handBack(messages: readonly IncomingMessage[], share: Share): void {
  budget.release(share);
  for (const message of messages) {
    message.reply = undefined;
    message.settle('release');
  }
}
