/** One handler on the test broker, whose clock moves only when a test advances it. */
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { startJobs } from '../support/handlers.js';

export const never = () => new Promise(() => undefined);

export async function startScene(options, handle?, root = {}) {
  const broker = new InMemoryBroker({ realTime: false });
  const jobs = await startJobs({ queue: 'jobs', ...options }, handle, { driver: broker, ...root });
  const events = [];
  jobs.connection.events$.subscribe((event) => events.push(event));
  return Object.assign(jobs, {
    broker,
    events,
    send: (...payloads) => payloads.forEach((one) => broker.sendToQueue('jobs', one, { messageId: `id-${one}` })),
    /** Each call, as `payload/attempt`. */
    ran: () => jobs.calls.map(({ payload, context }) => `${payload}/${[context].flat()[0].attempt}`),
    types: () => events.map(({ type }) => type),
  });
}
