/** The broker that all test files share. It may be someone's own, so a test touches only names from `uniqueName`. */
import { randomBytes } from 'node:crypto';

/** Provided by `jest-environment.mjs`, which deletes all this after the file's last hook. */
declare const madeOnBroker: { names: Set<string>; retryDelaysMs: Set<number> };

/** Means something only inside `describeBroker`. */
export const brokerUrl = process.env.AMQP_URL || 'amqp://no-broker.invalid';

/** A `describe` that is skipped, and reported as such, when there is no broker. */
export function describeBroker(name: string, body: () => void): void {
  if (process.env.AMQP_URL) describe(name, body);
  else describe.skip(`${name} [needs a broker]`, body);
}

/** As `describeBroker`, for AMQP 1.0, which needs RabbitMQ 4. */
export function describeAmqp10(name: string, body: () => void): void {
  if (process.env.RABBITMQ_VERSION?.startsWith('3.')) describe.skip(name, body);
  else describeBroker(name, body);
}

/** A name nobody else uses. The exchange, queue and side queues of that name are deleted after this file's tests. */
export function uniqueName(prefix: string): string {
  return cleanedUp(`test.${prefix}.${randomBytes(6).toString('hex')}`);
}

/** Has a name that was derived from a `uniqueName` cleaned up too. */
export function cleanedUp(name: string): string {
  madeOnBroker.names.add(name);
  return name;
}

/**
 * For `retry: { delaysMs: retryDelays(20, 50) }`. AMQP can't list queues, so the clean-up finds the retry queues of the
 * default delays and of those that passed through here.
 */
export function retryDelays(...delaysMs: number[]): number[] {
  for (const ms of delaysMs) madeOnBroker.retryDelaysMs.add(ms);
  return delaysMs;
}
