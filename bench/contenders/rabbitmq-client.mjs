import { Connection } from 'rabbitmq-client';
import { headersOf } from '../messages.mjs';

/** Uses a bare channel, which costs less than the library's Publisher and Consumer. */
export async function open(job, onMessage) {
  const { exchange, queue, persistent: durable, url, tls, frameMax } = job;
  const connection = new Connection({ url, noDelay: true, ...(tls && { tls }), ...(frameMax && { frameMax }) });
  const channel = await connection.acquire();
  if (job.confirm) await channel.confirmSelect();
  if (onMessage) {
    await channel.basicQos({ prefetchCount: job.prefetch });
    await channel.basicConsume({ queue }, (message) => {
      onMessage(message.body, message.headers);
      channel.basicAck({ deliveryTag: message.deliveryTag });
    });
  }
  const headers = headersOf(job);
  const publish = (routingKey, body) => channel.basicPublish({ exchange, routingKey, durable, headers }, body);
  return {
    fire: publish,
    barrier: () => channel.queueDeclare({ queue, passive: true }),
    confirm: (key, body, done, fail) => publish(key, body).then(done, fail),
    close: () => channel.close().then(() => connection.close()),
  };
}
