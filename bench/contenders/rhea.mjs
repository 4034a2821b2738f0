import { once } from 'node:events';
import rhea from 'rhea';
import { headersOf, keysOf } from '../messages.mjs';

export async function open(job, onMessage) {
  const { hostname: host, port, username, password } = new URL(job.url);
  const connection = rhea.connect({
    host,
    port: Number(port),
    username: username || 'guest',
    password: password || 'guest',
    tcp_no_delay: true,
    reconnect: false,
  });
  const close = () => (connection.close(), once(connection, 'connection_close'));
  const jmsQueue = job.jms && { address: job.queue, capabilities: ['queue'] };
  if (onMessage) {
    const receiver = connection.open_receiver({
      source: jmsQueue || `/queues/${job.queue}`,
      credit_window: job.prefetch,
    });
    receiver.on('message', ({ message }) => onMessage(message.body.content, message.application_properties));
    return { close };
  }

  // The key is in the link's address, which spares rhea a `to` in every message.
  const sender = connection.open_sender({ target: jmsQueue || `/exchanges/${job.exchange}/${keysOf(job)[0]}` });
  const headers = headersOf(job);
  sender.on('accepted', ({ delivery }) => delivery.done());
  for (const outcome of ['rejected', 'released'])
    sender.on(outcome, ({ delivery }) => delivery.fail(new Error(outcome)));
  await once(sender, 'sendable');
  return {
    // Past its credit, rhea holds messages back by itself, up to 2,048.
    confirm(_key, body, done, fail) {
      const delivery = sender.send({
        durable: job.persistent,
        application_properties: headers,
        body: rhea.message.data_section(body),
      });
      delivery.done = done;
      delivery.fail = fail;
    },
    close,
  };
}
