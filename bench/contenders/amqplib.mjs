import { once } from 'node:events';
import amqplib from 'amqplib';
import { headersOf, withFrameMax } from '../messages.mjs';

export async function open(job, onMessage) {
  const { exchange, queue } = job;
  const connection = await amqplib.connect(withFrameMax(job), { noDelay: true, ...job.tls });
  const channel = await (job.confirm ? connection.createConfirmChannel() : connection.createChannel());
  const options = { persistent: job.persistent, headers: headersOf(job) };
  if (onMessage) {
    await channel.prefetch(job.prefetch);
    await channel.consume(queue, (message) => {
      onMessage(message.content, message.properties.headers);
      channel.ack(message);
    });
  }
  return {
    fire: (key, body) => (channel.publish(exchange, key, body, options) ? undefined : once(channel, 'drain')),
    barrier: () => channel.checkQueue(queue),
    confirm: (key, body, done, fail) =>
      channel.publish(exchange, key, body, options, (error) => (error ? fail(error) : done())),
    close: () => channel.close().then(() => connection.close()),
  };
}
