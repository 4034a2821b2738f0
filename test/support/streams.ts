import { describeBroker } from './broker.js';

export { STREAMS, streamUrl as streamUrlOf } from '../../scripts/broker/streams.mjs';

/** The shared broker's stream listener. Means something only inside `describeStreams`. */
export const streamUrl = process.env.AMQP_STREAM_URL || 'rabbitmq-stream://no-broker.invalid';

/** As `describeBroker`, for a broker with the stream plugin. */
export function describeStreams(name: string, body: () => void): void {
  if (process.env.AMQP_STREAM_URL) describeBroker(name, body);
  else describe.skip(`${name} [needs a broker]`, body);
}
