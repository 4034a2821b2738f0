import { startBroker } from './broker/index.mjs';
import { STREAMS, streamUrl } from './broker/streams.mjs';

/** Calls `use` with `AMQP_URL` and `AMQP_STREAM_URL`, or else with those of a private broker that lasts as long as the call. */
export async function withBroker(use) {
  if (process.env.AMQP_URL) return use(process.env.AMQP_URL, process.env.AMQP_STREAM_URL);
  console.error('Starting a private RabbitMQ…');
  const broker = await startBroker([STREAMS]);
  try {
    return await use(broker.url, streamUrl(broker));
  } finally {
    await broker.close();
  }
}
