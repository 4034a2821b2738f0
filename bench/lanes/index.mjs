/**
 * Every other file in this folder exports `lanes`, an `order` among the files, and perhaps `prepareBroker(folder)`,
 * which returns a broker feature that its lanes need. A lane has:
 *
 * - `name`, `group`, `title`
 * - `contenders`: `{ [name]: { load(), envelope? } }`, ours first. `load` gives `{ open }`, as contenders/index.mjs says.
 * - `workload(open, job)`: runs in a fresh process and resolves with the figures
 * - `fixture(url, job, contender)`: sets the broker up, and resolves with `{ verify(), remove() }`
 * - `job`: what differs from `JOB` below
 * - `seconds`: roughly how long one run of one contender takes; `maxRuns`; `targets` (report/targets.mjs)
 * - `address(broker, folder)`: `{ url, tls? }`, if not the plain AMQP listener
 * - `startBroker()`: starts another broker than RabbitMQ, once for all the lanes that name this function
 */
import { readdirSync } from 'node:fs';

const JOB = {
  exchange: 'bench',
  exchangeType: 'direct',
  queue: 'bench',
  bodyBytes: 256,
  persistent: true,
  prefetch: 1000,
  window: 500,
  keys: 1,
  handlers: 1,
  headers: 0,
  warmUp: 0,
};

const files = readdirSync(import.meta.dirname).filter((file) => file !== 'index.mjs');
export const suites = await Promise.all(files.map((file) => import(`./${file}`)));
suites.sort((a, b) => a.order - b.order);

export const lanes = suites.flatMap((suite) => suite.lanes);

export function jobOf(lane, scale) {
  const job = { ...JOB, ...lane.job };
  return { ...job, count: Math.ceil(job.count * scale), warmUp: Math.ceil(job.warmUp * scale) };
}
