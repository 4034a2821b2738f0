/** Runs a private broker until Ctrl-C. The variables that name it are all that goes to standard output. */
import { HOW_TO_GET_A_BROKER, NoBrokerError, startBroker } from './broker/index.mjs';
import { STREAMS, streamUrl } from './broker/streams.mjs';

let broker;
try {
  broker = await startBroker([STREAMS]);
} catch (error) {
  if (!(error instanceof NoBrokerError)) throw error;
  console.error(`${error.message}\n${HOW_TO_GET_A_BROKER}`);
  process.exit(1);
}

console.log(`export AMQP_URL=${broker.url} AMQP_STREAM_URL=${streamUrl(broker)}`);
console.error('RabbitMQ is running. Set the variables above to use it. Ctrl-C stops it and deletes its data.');

const watch = setInterval(() => {
  if (broker.running) return;
  console.error(`RabbitMQ has exited. Its log ends:\n${broker.log().slice(-3000)}`);
  process.exit(1);
}, 1000);

for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, () => {
    clearInterval(watch);
    void broker.close();
  });
}
