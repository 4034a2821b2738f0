import { AMQPClient } from '@cloudamqp/amqp-client';
import { headersOf, withFrameMax } from '../messages.mjs';

export async function open(job, onMessage) {
  const { exchange, queue } = job;
  const client = new AMQPClient(withFrameMax(job), job.tls);
  const connecting = client.connect();
  // The library has no option for this.
  client.socket.setNoDelay(true);
  await connecting;
  const channel = await client.channel();
  if (job.confirm) await channel.confirmSelect();
  if (onMessage) {
    await channel.basicQos(job.prefetch);
    await channel.basicConsume(queue, { noAck: false }, (message) => {
      onMessage(message.body, message.properties.headers);
      void message.ack();
    });
  }
  const properties = { deliveryMode: job.persistent ? 2 : 1, headers: headersOf(job) };
  const publish = (key, body) => channel.basicPublish(exchange, key, body, properties);
  return {
    fire: publish,
    barrier: () => channel.queueDeclare(queue, { passive: true }),
    confirm: (key, body, done, fail) => publish(key, body).then(done, fail),
    close: () => channel.close().then(() => client.close()),
  };
}
