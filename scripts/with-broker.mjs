import { startBroker } from './broker/index.mjs';

/** Calls `use` with `AMQP_URL`, or else with the URL of a private broker that lasts as long as the call. */
export async function withBroker(use) {
  if (process.env.AMQP_URL) return use(process.env.AMQP_URL);
  console.error('Starting a private RabbitMQ…');
  const broker = await startBroker();
  try {
    return await use(broker.url);
  } finally {
    await broker.close();
  }
}
