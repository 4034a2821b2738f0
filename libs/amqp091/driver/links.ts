/** Senders and receivers. Each has a channel to itself, so that its end disturbs no other. */
import type { OutcomeSink, Receiver, ReceiverOptions, Sender, SenderOptions } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { OutboundMessage } from '../../core/message.js';
import type { ProtocolChannel } from '../protocol/channel.js';
import { DIRECT_REPLY_TO } from '../protocol/publisher.js';
import { ResourceOf } from './resource.js';
import { streamArguments } from './stream-arguments.js';

/** A consumer that the broker cancels takes its channel along, which hands back what is unsettled. */
function failOnError(channel: ProtocolChannel): (error: AmqpError | undefined) => void {
  return (error) => {
    if (error !== undefined) channel.fail(error);
  };
}

export class ChannelSender extends ResourceOf<ProtocolChannel> implements Sender {
  static async start(channel: ProtocolChannel, { exchange, onWritable, onReply }: SenderOptions): Promise<Sender> {
    await channel.selectConfirms();
    if (onReply !== undefined) {
      await channel.consume(
        { queue: DIRECT_REPLY_TO, noAck: true, onDelivery: onReply, onEnd: failOnError(channel) },
        {},
      );
    }
    channel.onWritable = onWritable;
    return new ChannelSender(channel, exchange, onReply && DIRECT_REPLY_TO);
  }

  private constructor(
    channel: ProtocolChannel,
    private readonly exchange: string,
    readonly replyTo: string | undefined,
  ) {
    super(channel);
  }

  get writable(): boolean {
    return this.inner.writable;
  }

  send(routingKey: string, message: OutboundMessage, sink: OutcomeSink): void {
    const { body, properties, mandatory, bodyBytes } = message;
    this.inner.publish(this.exchange, routingKey, body, properties, mandatory, sink, bodyBytes);
  }
}

export class ChannelReceiver extends ResourceOf<ProtocolChannel> implements Receiver {
  static async start(channel: ProtocolChannel, options: ReceiverOptions, product: unknown): Promise<Receiver> {
    const { queue, prefetch, exclusive, priority, consumerTag, stream, onDelivery } = options;
    await channel.qos({ prefetchCount: prefetch });
    const tag = await channel.consume(
      { queue, noAck: false, onDelivery, onEnd: failOnError(channel) },
      {
        consumerTag,
        exclusive,
        arguments: { 'x-priority': priority, ...(stream && streamArguments(stream, product)) },
      },
    );
    return new ChannelReceiver(channel, tag, prefetch);
  }

  #stopped: Promise<void> | undefined;

  private constructor(
    channel: ProtocolChannel,
    private readonly tag: string,
    private readonly prefetch: number,
  ) {
    super(channel);
  }

  /** A cancel fails only with its channel, which stops the deliveries just as well. */
  stop(): Promise<void> {
    return (this.#stopped ??= this.inner.cancel(this.tag).catch(() => undefined));
  }

  /** A channel answers in order, and this request changes nothing. */
  async flush(): Promise<void> {
    await this.inner.qos({ prefetchCount: this.prefetch }).catch(() => undefined);
  }
}
