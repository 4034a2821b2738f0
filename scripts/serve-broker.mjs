/** Runs a private broker until Ctrl-C. Its URL is all that goes to standard output. */
import { HOW_TO_GET_A_BROKER, NoBrokerError, startBroker } from './broker/index.mjs';

let broker;
try {
  broker = await startBroker();
} catch (error) {
  if (!(error instanceof NoBrokerError)) throw error;
  console.error(`${error.message}\n${HOW_TO_GET_A_BROKER}`);
  process.exit(1);
}

console.log(broker.url);
console.error('RabbitMQ is running. Set AMQP_URL to the URL above to use it. Ctrl-C stops it and deletes its data.');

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
