import type { Settler, QueueConsumer, Runtime } from '../runtime/index.js';
import type { Network } from './driver/network.js';
import { real, timersAreFake } from './real-time.js';

/** How long an app's timers may stand still, while it needs them, before that is reported. */
const FROZEN_AFTER_MS = 1_000;

export const FAKE_TIMERS_ADVICE =
  'Fake timers are on, and an app needs running ones to reconnect, pause, close and start on a stream. ' +
  'Switch back to real timers first, or use jest.useFakeTimers({ advanceTimers: true })';

/** One runtime on the broker. The broker alone can't tell a handler that runs from one that has left a message unacked. */
class App {
  /** By handler name. Those of cancelled handlers stay until their work is done. */
  readonly #handlers = new Map<Settler, string>();
  #probing = false;

  constructor(private readonly runtime: Runtime) {}

  onChange(): void {
    const { consumers, health, supervisor } = this.runtime;
    for (const fates of this.#handlers.keys())
      if (fates.counts.inFlight + fates.copying === 0) this.#handlers.delete(fates);
    for (const { plan, dispatcher } of consumers.all) {
      for (const handler of plan.handlers) this.#handlers.set(dispatcher.workerOf(handler).fates, handler.name);
    }
    if (this.#probing || !timersAreFake()) return;
    const lost = supervisor.links.some((link) => link.error !== undefined);
    if (health.draining || lost || consumers.all.some(needsTimers)) this.#warnIfFrozen();
  }

  /** What it is doing that will end without the test's help. */
  work({ alarm, refusing }: Network): string[] {
    const { supervisor, consumers, publisher, replier, calls } = this.runtime;
    const down = supervisor.links.filter((link) => !link.ended && link.connection === undefined);
    const canSend = alarm === undefined && (!refusing || supervisor.connection !== undefined);
    const work: string[] = [];
    for (const [{ counts, copying }, name] of this.#handlers) {
      if (counts.inFlight > 0) work.push(`${name} is running on ${messages(counts.inFlight)}`);
      if (copying > 0 && canSend) work.push(`${name} is moving ${messages(copying)} to a retry or dead queue`);
    }
    const unconfirmed = [publisher, replier, calls].reduce((sum, { outbox }) => sum + outbox.held.messages, 0);
    if (unconfirmed > 0 && canSend) work.push(`${messages(unconfirmed)} being published`);
    if (!refusing) work.push(...down.map(({ role }) => `the ${role} connection is opening`));
    if (supervisor.consuming.connection && consumers.released) {
      for (const { label, state, reconciler } of consumers.all.filter(isOnItsWay)) {
        work.push(`${label} is ${state}${reconciler.error ? ` (${reconciler.error.message})` : ''}`);
      }
    }
    return work;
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

/** One that stands by for another's exclusive use may do so for ever. */
function isOnItsWay({ state, reconciler }: QueueConsumer): boolean {
  return (state === 'starting' || state === 'recovering') && reconciler.error?.code !== 'RESOURCE_LOCKED';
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
    runtime.env.changes.observe(onChange);
    if (runtime.supervisor.publishing.started) onChange();
  }

  work(network: Network): string[] {
    return [...this.#live].flatMap((app) => app.work(network));
  }
}
