import type {
  DriverConnection,
  Receiver,
  ReceiverOptions,
  Resource,
  Sender,
  SenderOptions,
} from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { Conventions, MessageSource } from '../codec/message.js';
import type { Connection } from '../protocol/connection.js';
import { openReplyLink } from './receiving.js';
import type { Sending } from './sending.js';

/** What both dialects do alike. */
export abstract class BaseConnection implements DriverConnection {
  readonly closed: Promise<AmqpError | undefined>;

  constructor(
    protected readonly connection: Connection,
    private readonly conventions: Conventions,
  ) {
    this.closed = connection.closed;
  }

  get open(): boolean {
    return this.connection.open;
  }

  abstract openSender(options: SenderOptions): Promise<Sender>;

  abstract openReceiver(options: ReceiverOptions): Promise<Receiver>;

  close(): Promise<void> {
    return this.connection.close();
  }

  destroy(): void {
    this.connection.destroy();
  }

  protected sourceOf(queue: string, address?: string): MessageSource {
    return { queue, address, conventions: this.conventions, limits: this.connection.limits };
  }

  /** Gives the sender a link for its replies, and returns that link's address. Neither outlives the other. */
  protected async listenForReplies(
    sender: Sending,
    capability: string,
    onReply: NonNullable<SenderOptions['onReply']>,
  ): Promise<string> {
    const { link, address } = await openReplyLink(this.connection.session(), capability, this.sourceOf(''), onReply);
    tie(sender, link);
    return address;
  }
}

function tie(sender: Sending, replies: Resource): void {
  void sender.closed.then(() => replies.close());
  void replies.closed.then((error) => error && sender.fail(error));
}

export function refuseExclusive({ exclusive }: ReceiverOptions): void {
  if (!exclusive) return;
  const message = 'AMQP 1.0 has no exclusive consumers; on RabbitMQ, give the queue singleActiveConsumer instead';
  throw new AmqpError('UNSUPPORTED', message);
}
