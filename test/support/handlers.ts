import { Injectable } from '@nestjs/common';
import { AmqpSubscribe, type AmqpContext, type AmqpModuleOptions, type SubscribeOptions } from 'nestjs-amqp-kit';
import { startApp } from './app.js';
import { until } from './wait.js';

type Handle = (payload: any, context: AmqpContext) => unknown;

/** A provider with one handler, named `Jobs.run`. */
export function jobsProvider(options: SubscribeOptions, handle: Handle = () => undefined) {
  @Injectable()
  class Jobs {
    @AmqpSubscribe(options)
    run(payload: unknown, context: AmqpContext) {
      return handle(payload, context);
    }
  }
  return Jobs;
}

/** Starts an app with that one handler, and records its calls. */
export async function startJobs(options: SubscribeOptions, handle?: Handle, root: Partial<AmqpModuleOptions> = {}) {
  const calls: { payload: any; context: AmqpContext }[] = [];
  const provider = jobsProvider(options, (payload, context) => {
    calls.push({ payload, context });
    return handle?.(payload, context);
  });
  const built = await startApp(root, { providers: [provider] });
  const counts = () => built.connection.stats().subscriptions['Jobs.run'];
  return Object.assign(built, {
    calls,
    counts,
    reaches: (count: 'inFlight' | 'handled' | 'retried' | 'parked' | 'discarded', wanted: number) =>
      until(() => counts()[count] === wanted, `${count} to be ${wanted}`),
    becomes: (status: string) => until(() => built.connection.status === status, `the status ${status}`),
    logged: (text: string) =>
      until(() => built.logs.find(({ message }) => message.includes(text)), `'${text}' in the log`),
  });
}

export function alwaysFails(): never {
  throw new Error('out of stock');
}

/** A promise for a handler to wait on, until the test opens it. */
export function latch() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}
