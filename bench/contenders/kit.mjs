import { connect } from 'nestjs-amqp-kit/client';
import { headersOf } from '../messages.mjs';

export async function open(job, onMessage) {
  const { exchange, queue } = job;
  const connection = await connect(job.url, { tls: job.tls });
  const channel = await connection.channel({ confirm: job.confirm });
  const properties = { persistent: job.persistent, headers: headersOf(job) };
  if (onMessage) {
    await channel.qos(job.prefetch);
    await channel.consume(queue, (delivery) => {
      onMessage(delivery.body, job.headers > 0 ? delivery.properties.headers : undefined);
      delivery.ack();
    });
  }
  return {
    fire: (key, body) => (channel.publish(exchange, key, body, properties) ? undefined : channel.drained()),
    barrier: () => channel.queueDeclare(queue, { passive: true }),
    confirm: (key, body, done, fail) => channel.publishConfirmed(exchange, key, body, properties).then(done, fail),
    close: () => channel.close().then(() => connection.close()),
  };
}
