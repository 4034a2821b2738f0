import type { Delivery, DriverConnection, Sender, SenderOptions } from '../../core/driver.js';
import type { InboundMessage } from '../../core/message.js';
import { adminOf } from '../topology/declarer.js';

const REPLY_PREFETCH = 1_000;
const REPLY_QUEUE = { name: '', durable: false, exclusive: true, autoDelete: true, arguments: {} };

/** A sender that replies come back to: by direct reply-to where the driver has it, else through an exclusive queue. */
export async function openRequestSender(
  connection: DriverConnection,
  options: SenderOptions & { onReply: (reply: InboundMessage) => void },
): Promise<Sender> {
  const sender = await connection.openSender(options);
  if (sender.replyTo !== undefined) return sender;
  try {
    const queue = await adminOf(connection).declareQueue(REPLY_QUEUE);
    const onDelivery = (reply: Delivery): void => {
      reply.settle('accept');
      options.onReply(reply);
    };
    const receiver = await connection.openReceiver({ queue, prefetch: REPLY_PREFETCH, onDelivery });
    // Neither is of use without the other.
    void receiver.closed.then(() => sender.close());
    void sender.closed.then(() => receiver.close());
    return {
      replyTo: queue,
      closed: sender.closed,
      get writable() {
        return sender.writable;
      },
      send: (routingKey, message, sink) => sender.send(routingKey, message, sink),
      close: () => sender.close(),
    };
  } catch (error) {
    await sender.close();
    throw error;
  }
}
