import { backlogOf, type Backlog } from '../outbox/backlog.js';
import type { QueueConsumer, Runtime } from '../runtime/index.js';
import type { Network } from './driver/network.js';
import { real, timersAreFake } from './real-time.js';

/** How long an app's timers may stand still, while it needs them, before that is reported. */
const FROZEN_AFTER_MS = 1_000;
/** How long `advance()` waits for a call that has a timeout, before it lets the time pass under it. */
const HANGS_AFTER_MS = 250;

export const FAKE_TIMERS_ADVICE =
  'Fake timers are on, and an app needs running ones to reconnect, pause, close and start on a stream. ' +
  'Switch back to real timers first, or use jest.useFakeTimers({ advanceTimers: true }) ' +
  'or vi.useFakeTimers({ shouldAdvanceTime: true })';

/** One runtime on the broker. The broker alone can't tell a handler that runs from one that has left a message unacked. */
class App {
  #probing = false;
  /** When each running call was first seen, in real time. */
  readonly #firstSeen = new WeakMap<object, number>();

  constructor(readonly runtime: Runtime) {}

  onChange(): void {
    const { consumers, health, supervisor } = this.runtime;
    if (this.#probing || !timersAreFake()) return;
    const lost = supervisor.started.some((managed) => managed.error !== undefined);
    if (health.draining || lost || consumers.all.some(needsTimers)) this.#warnIfFrozen();
  }

  /** What it is doing that will end without the test's help. */
  work({ alarm, refusing }: Network, advancing: boolean): string[] {
    const { supervisor, consumers, publisher, rpcServer, rpcClient } = this.runtime;
    const down = supervisor.started.filter((managed) => !managed.ended && managed.current === undefined);
    const canSend = alarm === undefined && (!refusing || supervisor.connection !== undefined);
    const work: string[] = [];
    for (const { handler, inFlight, settler, running } of consumers.withLeaving.flatMap(
      ({ dispatcher }) => dispatcher.runners,
    )) {
      const [{ name }, { copying }] = [handler, settler];
      const mayTimeOut = advancing && handler.options.timeoutMs !== undefined && this.#seemsToHang(running.newest);
      if (inFlight > 0 && !mayTimeOut) work.push(`${name} is running on ${messages(inFlight)}`);
      if (copying > 0 && canSend) work.push(`${name} is moving ${messages(copying)} to a retry or dead queue`);
    }
    const examining = consumers.all.filter((consumer) => consumer.examining && canSend);
    work.push(...examining.map(({ label }) => `${label} is looking through redelivered messages`));
    const unconfirmed = [publisher, rpcServer, rpcClient].reduce((sum, { buffer }) => sum + buffer.held.messages, 0);
    if (unconfirmed > 0 && canSend) work.push(`${messages(unconfirmed)} being published`);
    if (!refusing) work.push(...down.map(({ role }) => `the ${role} connection is opening`));
    if (supervisor.consuming.current && consumers.bootstrapped) {
      for (const { label, state, reconciler } of consumers.all.filter(isStarting)) {
        work.push(`${label} is ${state}${reconciler.error ? ` (${reconciler.error.message})` : ''}`);
      }
    }
    return work;
  }

  #seemsToHang(call: object | undefined): boolean {
    if (call === undefined) return false;
    if (!this.#firstSeen.has(call)) this.#firstSeen.set(call, real.now());
    return real.now() - (this.#firstSeen.get(call) ?? 0) >= HANGS_AFTER_MS;
  }

  #warnIfFrozen(): void {
    const { log } = this.runtime.env;
    this.#probing = true;
    const timer = real.setTimeout(() => log.error('fake timers', FAKE_TIMERS_ADVICE), FROZEN_AFTER_MS).unref();
    setTimeout(() => {
      real.clearTimeout(timer);
      this.#probing = false;
    });
  }
}

/** A stream's reader takes a moment to find the stream's end. */
function needsTimers({ state, plan }: QueueConsumer): boolean {
  return state === 'paused' || (state === 'starting' && plan.stream !== undefined);
}

/** Not one that waits for another's exclusive consumer to end, since that may never happen. */
function isStarting({ state, reconciler, wantsToOpen }: QueueConsumer): boolean {
  return (
    (state === 'starting' || state === 'recovering' || wantsToOpen || reconciler.busy) &&
    reconciler.error?.code !== 'RESOURCE_LOCKED'
  );
}

function messages(count: number): string {
  return count === 1 ? '1 message' : `${count} messages`;
}

/** The runtimes that are on a broker, from their start to their close. */
export class Apps {
  readonly #live = new Set<App>();

  watch(runtime: Runtime): void {
    const app = new App(runtime);
    const onChange = (): void => {
      if (runtime.health.draining && runtime.supervisor.publishing.ended) return void this.#live.delete(app);
      this.#live.add(app);
      app.onChange();
    };
    runtime.env.events.on('stateChanged', onChange);
    if (runtime.supervisor.publishing.started) onChange();
  }

  get backlogs(): Backlog[] {
    return [...this.#live].flatMap(({ runtime }) => backlogOf(runtime) ?? []);
  }

  work(network: Network, advancing: boolean): string[] {
    return [...this.#live].flatMap((app) => app.work(network, advancing));
  }
}
