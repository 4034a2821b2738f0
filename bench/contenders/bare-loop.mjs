/** The least that a replay can be: consume, publish, and ack at the confirm, on amqplib. */
import amqplib from 'amqplib';

export async function open({ url, queue, count, prefetch }) {
  const connections = await Promise.all([0, 1].map(() => amqplib.connect(url, { noDelay: true })));
  const [input, output] = [await connections[0].createChannel(), await connections[1].createConfirmChannel()];
  await input.prefetch(prefetch);
  const replay = () =>
    new Promise((resolve, reject) => {
      let moved = 0;
      const move = (message) =>
        output.sendToQueue(queue, message.content, message.properties, (error) => {
          if (error) return reject(error);
          input.ack(message);
          // The cancel waits for the queue, without which closing would drop the last acks.
          if (++moved === count) input.cancel('loop').then(() => resolve(moved), reject);
        });
      input.consume(`${queue}.dead`, move, { consumerTag: 'loop' }).catch(reject);
    });
  return { replay, close: () => Promise.all(connections.map((connection) => connection.close())) };
}
