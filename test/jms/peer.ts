/** Other clients' view of the broker, so that the code under test doesn't vouch for itself. */
import { once } from 'node:events';
import rhea, { type Message } from 'rhea';
import { until } from '../support/wait.js';

/** Takes `count` messages off a queue with rhea. */
export async function take(url: string, queue: string, count: number): Promise<Message[]> {
  const { hostname: host, port, username, password } = new URL(url);
  const connection = rhea
    .create_container()
    .connect({ host, port: Number(port), username, password, reconnect: false });
  const messages: Message[] = [];
  const receiver = connection.open_receiver({ source: { address: queue, capabilities: ['queue'] }, credit_window: 0 });
  receiver.on('message', ({ message }) => messages.push(message)).add_credit(count);
  try {
    return await until(() => messages.length === count && messages, `${count} messages from ${queue}`);
  } finally {
    await once((connection.close(), connection), 'connection_close');
  }
}

export const payloadOf = ({ body }: Message) => JSON.parse(body.content);
