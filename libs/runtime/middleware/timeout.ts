import type { Clock } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { Events } from '../events/events.js';
import type { HandlerCall, Invoke } from '../message/handler-call.js';
import type { Environment } from '../pipeline/environment.js';
import type { Extension, FlowControl } from '../pipeline/extension.js';
import type { HandlerPlan } from '../plan/plan.js';
import { isThenable } from '../support/promises.js';

/** Past this many times its concurrency in calls that timed out and still run, a handler takes no more messages. */
const ABANDONED_PER_SLOT = 10;

/** The `timeoutMs` option: gives up on a call that takes too long. Nothing can stop the call itself. */
export function timeout({ events }: Environment): Extension {
  const timeouts = new WeakMap<HandlerPlan, Timeout>();
  return {
    consume(handler, next, flow) {
      if (handler.options.timeoutMs === undefined) return next;
      const limiter = new Timeout(handler, handler.options.timeoutMs, next, flow, events);
      timeouts.set(handler, limiter);
      return limiter.invoke;
    },

    inspect(handler) {
      const limiter = timeouts.get(handler);
      if (!limiter?.isOverrun) return undefined;
      const problem = `${handler.name} takes no messages, since ${limiter.abandoned} of its calls have timed out and never ended`;
      return { finding: { level: 'fatal', text: `${problem}. Pass context.signal on to what it waits for` } };
    },
  };
}

class Timeout {
  /** How many calls have timed out and still run. */
  abandoned = 0;

  constructor(
    private readonly handler: HandlerPlan,
    private readonly timeoutMs: number,
    private readonly next: Invoke,
    private readonly flow: FlowControl,
    private readonly events: Events,
  ) {}

  get isOverrun(): boolean {
    return this.abandoned > ABANDONED_PER_SLOT * this.handler.concurrency;
  }

  readonly invoke: Invoke = (call) => {
    const result = this.next(call);
    if (!isThenable(result)) return result;
    return new Promise((resolve, reject) => {
      const cancel = call.messages[0].clock.after(this.timeoutMs, () => reject(this.#abandon(call, ended)));
      const ended = Promise.resolve(result).then(resolve, reject).then(cancel);
    });
  };

  #abandon({ messages, key }: HandlerCall, ended: Promise<void>): AmqpError {
    const error = new AmqpError('TIMEOUT', `The handler didn't finish within its timeoutMs (${this.timeoutMs} ms)`);
    this.abandoned++;
    if (this.isOverrun) this.flow.hold('timeouts', Infinity);
    void ended.then(() => {
      this.abandoned--;
      if (!this.isOverrun) this.flow.release('timeouts');
    });
    if (key !== undefined) this.#keepKey(key, ended, messages[0].clock);
    for (const message of messages) {
      this.events.emit('timedOut', this.handler, message, error);
      message.abort(error);
    }
    return error;
  }

  /** The key's next message waits for the abandoned call, for at most one more timeout. */
  #keepKey(key: unknown, ended: Promise<void>, clock: Clock): void {
    const release = this.flow.holdKey(key);
    const cancel = this.flow.after(this.timeoutMs, clock, release);
    void ended.then(cancel).then(release);
  }
}
