/**
 * A contender's `open(job, onMessage?)` connects, consumes `job.queue` into `onMessage` if that is given, and resolves
 * with `close()` and those of these that its lanes use:
 *
 * - `fire(key, payload)`: returns a promise when the caller should wait. `barrier()` resolves once the broker has it all.
 * - `confirm(key, payload, done, fail)` and `request(key, payload, done, fail)`. These take callbacks so that no
 *   contender pays for a promise that its own API doesn't make. With `job.serve`, a handler echoes requests.
 */
const contenders = {
  kit: { load: () => import('./kit.mjs') },
  amqplib: { load: () => import('./amqplib.mjs') },
  'rabbitmq-client': { load: () => import('./rabbitmq-client.mjs') },
  cloudamqp: { load: () => import('./cloudamqp.mjs') },
  'kit-amqp10': { load: () => import('./kit-amqp10.mjs') },
  rhea: { load: () => import('./rhea.mjs') },
  'kit-nest': { load: () => import('./kit-nest.mjs') },
  golevelup: { load: () => import('./golevelup.mjs') },
  'built-in': { load: () => import('./built-in.mjs'), envelope: (pattern, data) => ({ pattern, data }) },
  'bare-socket': { load: () => import('./bare-socket/index.mjs') },
};

export const only = (...names) => Object.fromEntries(names.map((name) => [name, contenders[name]]));

/** Adds the bare socket, which is no peer: it shows the least that the lane can cost. */
export const withLimit = (others) => ({ ...others, ...only('bare-socket') });

export const clients = only('kit', 'amqplib', 'rabbitmq-client', 'cloudamqp');
export const nestLayers = only('kit-nest', 'golevelup', 'built-in');
