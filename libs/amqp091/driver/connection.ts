import type { Browser, DriverConnection, Receiver, ReceiverOptions, Sender, SenderOptions } from '../../core/driver.js';
import { AmqpError, onCode } from '../../core/errors.js';
import type { ProtocolChannel } from '../protocol/channel.js';
import type { Session } from '../protocol/session.js';
import { ChannelBrowser } from './browser.js';
import { ChannelReceiver, ChannelSender } from './links.js';
import { ResourceOf, throwRootCause } from './resource.js';
import { Amqp091Topology } from './topology-admin.js';

export class Amqp091Connection extends ResourceOf<Session> implements DriverConnection {
  readonly topology = new Amqp091Topology(this.inner);

  get open(): boolean {
    return this.inner.open;
  }

  /** Publishing to a missing exchange closes the channel and leaves earlier messages unconfirmed, so it looks first. */
  async openSender(options: SenderOptions): Promise<Sender> {
    await this.topology.checkExchange(options.exchange);
    return this.#onNewChannel((channel) => ChannelSender.start(channel, options));
  }

  openReceiver(options: ReceiverOptions): Promise<Receiver> {
    return this.#onNewChannel((channel) =>
      ChannelReceiver.start(channel, options, this.inner.serverProperties.product),
    );
  }

  /** RabbitMQ 4.2.6 and 4.3.0 let only a user who may configure a queue look at it, though reading it takes less. */
  async openBrowser(queue: string): Promise<Browser> {
    const found = await this.topology.findQueue(queue).catch(onCode('ACCESS_REFUSED', 'hidden'));
    if (found === undefined) throw new AmqpError('NOT_FOUND', `There is no queue '${queue}'`);
    return this.#onNewChannel((channel) =>
      Promise.resolve(new ChannelBrowser(this.inner, channel, queue, found !== 'hidden')),
    );
  }

  refreshCredentials(password: string): Promise<void> {
    return this.inner.updateSecret(password, 'refresh').catch(throwRootCause);
  }

  destroy(): void {
    this.inner.destroy();
  }

  async #onNewChannel<T>(start: (channel: ProtocolChannel) => Promise<T>): Promise<T> {
    let channel: ProtocolChannel | undefined;
    try {
      channel = await this.inner.openChannel();
      return await start(channel);
    } catch (error) {
      void channel?.close();
      return throwRootCause(error);
    }
  }
}
