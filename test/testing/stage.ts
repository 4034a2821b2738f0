import type { AmqpModuleOptions, SubscribeOptions } from 'nestjs-amqp-kit';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { startJobs } from '../support/handlers.js';

export const on = (broker: InMemoryBroker, options: Partial<AmqpModuleOptions> = {}): AmqpModuleOptions => ({
  url: 'amqp://in-memory',
  driver: broker,
  ...options,
});

/** An app with one handler on the queue `jobs`, on a broker whose time stands still. */
export async function stage(
  options: Partial<SubscribeOptions> = {},
  handle?: Parameters<typeof startJobs>[1],
  {
    broker = new InMemoryBroker({ realTime: false }),
    ...root
  }: Partial<AmqpModuleOptions> & { broker?: InMemoryBroker } = {},
) {
  const jobs = await startJobs({ queue: 'jobs', ...options }, handle, on(broker, root));
  return Object.assign(jobs, {
    broker,
    handled: () => jobs.calls.map(({ payload }) => payload),
    waiting: (queue: string) => broker.queue(queue).messages.map(({ payload }) => payload),
  });
}
