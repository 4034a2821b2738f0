/** The witness, with what tests of topology and bodies also ask of another client. */
import { connect, type Channel, type ConfirmChannel, type Options } from 'amqplib';
import { brokerUrl } from './broker.js';
import { useWitness } from './witness.js';

/** Call it inside `describeBroker`. */
export function useObserver() {
  const witness = useWitness();
  return {
    get channel(): ConfirmChannel {
      return witness.channel;
    },
    hasQueue: witness.exists,
    take: witness.take,
    waiting: witness.count,
    consumers: async (queue: string): Promise<number> => (await witness.channel.checkQueue(queue)).consumerCount,

    /** Bytes go as they are, and all else as JSON with no content type. */
    async send(exchange: string, routingKey: string, body: unknown, options?: Options.Publish): Promise<void> {
      const bytes = Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body));
      witness.channel.publish(exchange, routingKey, bytes, options);
      await witness.channel.waitForConfirms();
    },

    /** Whether the broker accepts `step`, on a channel that may die of it. */
    async accepts(step: (spare: Channel) => Promise<unknown>): Promise<boolean> {
      const connection = await connect(brokerUrl, { noDelay: true });
      const spare = (await connection.createChannel()).on('error', () => undefined);
      const [{ status }] = await Promise.allSettled([step(spare)]);
      await connection.close();
      return status === 'fulfilled';
    },
  };
}
