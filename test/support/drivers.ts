/** The drivers that reach a real broker, for tests that run on each of them whatever `TEST_DRIVER` says. */
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { amqp10 } from '../../libs/amqp10/index.js';
import type { Driver } from '../../libs/core/driver.js';
import { rabbitStream } from '../../libs/stream/index.js';

export interface DriverAndUrl {
  readonly name: string;
  readonly driver: Driver;
  readonly url: string;
}

/** Leaves out what the broker doesn't speak. The default is the shared broker. */
export function everyDriver(url = process.env.AMQP_URL, streamUrl = process.env.AMQP_STREAM_URL): DriverAndUrl[] {
  const has10 = !process.env.RABBITMQ_VERSION?.startsWith('3.');
  return [
    { driver: amqp091(), url },
    { driver: amqp10(), url: has10 && url },
    { driver: rabbitStream(), url: streamUrl },
  ].flatMap(({ driver, url }) => (url ? [{ name: driver.name, driver, url }] : []));
}

/** For a test that has to wait in real time: runs it on all drivers at once. */
export async function onAll<T extends { name: string }>(drivers: readonly T[], test: (driver: T) => Promise<void>) {
  const outcomes = await Promise.allSettled(drivers.map(test));
  const failures = outcomes.flatMap((outcome, index) =>
    outcome.status === 'rejected' ? [`${drivers[index].name}: ${outcome.reason.stack}`] : [],
  );
  if (failures.length > 0) throw new Error(failures.join('\n\n'));
}
