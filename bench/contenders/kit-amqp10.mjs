/** The 1.0 driver has no client of its own, so this calls it as the runtime does. */
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { headersOf } from '../messages.mjs';

const settings = new URL('../core/connection-settings.js', import.meta.resolve('nestjs-amqp-kit/amqp10'));
const { resolveConnectOptions } = await import(settings);

class Publish {
  mandatory = true;

  constructor(key, body, properties, done, fail) {
    this.key = key;
    this.body = body;
    this.properties = properties;
    this.done = done;
    this.fail = fail;
  }

  onOutcome(outcome, cause) {
    if (outcome === 'confirmed') this.done();
    else this.fail(cause);
  }
}

export async function open(job, onMessage) {
  const { exchange, queue, prefetch } = job;
  const driver = amqp10();
  const connection = await driver.connect(resolveConnectOptions(job.url, {}, driver.schemes)[0], { onBlocked() {} });
  const close = () => connection.close();
  if (onMessage) {
    const onDelivery = (delivery) => {
      // rhea decodes every section, so ours are decoded too.
      onMessage(delivery.body, delivery.properties.headers);
      delivery.settle('accept');
    };
    await connection.openReceiver({ queue, prefetch, onDelivery });
    return { close };
  }

  const properties = { deliveryMode: job.persistent ? 2 : 1, headers: headersOf(job) };
  const waiting = [];
  const pump = () => {
    while (waiting.length > 0 && sender.writable) {
      const publish = waiting.shift();
      sender.send(publish.key, publish, publish);
    }
  };
  const sender = await connection.openSender({ exchange, onWritable: pump });
  return {
    confirm(key, body, done, fail) {
      waiting.push(new Publish(exchange === '' ? queue : key, body, properties, done, fail));
      pump();
    },
    close,
  };
}
