import type { Driver } from '../../core/driver.js';
import { AmqpError, messageOf, type AmqpErrorCode } from '../../core/errors.js';
import { DEFAULT_TIMEOUT_MS, type MessageFactory } from '../message/message-factory.js';
import type { Observation } from '../middleware/tracing.js';
import type { PublishOptions } from '../options/publish-options.js';
import type { Environment } from '../pipeline/environment.js';
import { Monitor } from '../support/monitor.js';
import { troubleOf, uncomposable } from './failures.js';
import { PendingPublish, type SendListener } from './pending-publish.js';
import type { PublishBuffer } from './publish-buffer.js';
import { StreamTargets } from './stream-targets.js';

/** The broker has taken responsibility for the message. */
export interface PublishConfirm {
  /** The `messageId` option, or the one that was filled in. */
  readonly messageId: string;
  readonly exchange: string;
  readonly routingKey: string;
}

/** Hears exactly one of the two, perhaps from within `publish`. */
export interface PublishListener {
  resolve(confirm: PublishConfirm): void;
  reject(error: AmqpError): void;
  /** With this, a message that finds the buffer full waits for room, within its deadline. `wait` never rejects. */
  onWaiting?(wait: Promise<void>): void;
}

/** Publishes by outcome, since the app started. */
export interface PublishCounts {
  confirmed: number;
  /** By error code. A code that hasn't occurred is missing. */
  failed: Partial<Record<AmqpErrorCode, number>>;
  /** Failures that no caller was there to see. They were logged. */
  unobserved: number;
}

class Publish implements SendListener {
  /** Set while it waits for room in the buffer. */
  crowdedOut: AmqpError | undefined;

  constructor(
    private readonly publisher: Publisher,
    private listener: PublishListener,
  ) {}

  /** `observation` ends at the outcome, and the listener hears of that in the caller's context. */
  observe(observation: Observation): void {
    const { listener } = this;
    this.listener = {
      resolve: (confirm) => {
        observation.end();
        observation.run(() => listener.resolve(confirm));
      },
      reject: (error) => {
        observation.end(error);
        observation.run(() => listener.reject(error));
      },
      onWaiting: listener.onWaiting?.bind(listener),
    };
  }

  onSettled(error: AmqpError | undefined, { properties, exchange, routingKey }: PendingPublish): void {
    if (error?.code === 'BUFFER_FULL' && this.listener.onWaiting) return void (this.crowdedOut = error);
    this.publisher.departures.notify();
    if (error !== undefined) return this.fail(error);
    this.publisher.counts.confirmed++;
    this.listener.resolve({ messageId: properties.messageId as string, exchange, routingKey });
  }

  fail(error: AmqpError): void {
    const { failed } = this.publisher.counts;
    failed[error.code] = (failed[error.code] ?? 0) + 1;
    this.listener.reject(error);
  }
}

/** The app's own publishes. */
export class Publisher {
  readonly counts: PublishCounts = { confirmed: 0, failed: {}, unobserved: 0 };
  /** Notified as messages leave the buffer. */
  readonly departures = new Monitor();
  readonly #resend: boolean;
  readonly #targets = new StreamTargets();

  constructor(
    readonly outbox: PublishBuffer,
    private readonly composer: MessageFactory,
    private readonly env: Environment,
    private readonly driver: Driver,
  ) {
    this.#resend = env.options.resendUnconfirmed ?? true;
  }

  /** Never throws. */
  publish(
    exchange: string,
    routingKey: string,
    payload: unknown,
    given: PublishOptions | undefined,
    listener: PublishListener,
  ): void {
    const publish = new Publish(this, listener);
    const { observer } = this.env;
    let options: PublishOptions;
    let message: PendingPublish;
    try {
      options = this.composer.optionsFor(exchange, routingKey, given);
      const properties = this.composer.propertiesOf(options, true);
      const transformer = this.env.transformers.forPublish(exchange, routingKey);
      const body = this.composer.bodyOf(exchange, routingKey, payload, properties, transformer);
      message = new PendingPublish(
        exchange,
        routingKey,
        body,
        properties,
        options.mandatory ?? true,
        this.#resend,
        publish,
      );
      this.#aim(message, options);
    } catch (error) {
      return this.refuse(exchange, routingKey, uncomposable(exchange, routingKey, error), listener);
    }
    if (observer !== undefined) publish.observe(observer.send('send', exchange, routingKey, message.properties));
    this.outbox.send(message, options.timeoutMs ?? DEFAULT_TIMEOUT_MS, options.signal);
    if (publish.crowdedOut) listener.onWaiting?.(this.#sendWhenThereIsRoom(publish, message, options));
  }

  /** Fails a publish that never reached the outbox. */
  refuse(exchange: string, routingKey: string, error: AmqpError, listener: PublishListener): void {
    this.env.observer?.refuse('send', exchange, routingKey, error);
    new Publish(this, listener).fail(error);
  }

  /** Waits for a connection as long as a publish would. */
  async lastPublishingId(stream: string, producer: string): Promise<bigint> {
    if (!this.driver.streamsOnly) throw this.#needsStreamDriver('lastPublishingId()');
    const { line, changes } = this.outbox;
    const timeoutMs = this.env.options.defaults?.publish?.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    await changes.until(() => line.connection !== undefined || line.link.ended, timeoutMs);
    const id = await line.connection?.lastPublishingId?.(stream, producer);
    if (id !== undefined) return id;
    const message = `Can't read the last publishing id of '${producer}'${troubleOf(line.link)}`;
    throw new AmqpError(line.link.ended ? 'CLOSED' : 'TIMEOUT', message, { cause: line.link.error });
  }

  /** For a failure that no caller looked at. */
  readonly reportUnobserved = (error: unknown): void => {
    this.counts.unobserved++;
    this.env.log.error('unobserved publish failures', `A publish failed, and nothing awaited it: ${messageOf(error)}`);
  };

  #aim(message: PendingPublish, { producer, publishingId, partitionKey, messageId }: PublishOptions): void {
    if (!this.driver.streamsOnly) {
      if ((producer ?? publishingId ?? partitionKey) === undefined) return;
      throw this.#needsStreamDriver('producer, publishingId and partitionKey');
    }
    if (publishingId !== undefined && producer === undefined) {
      throw new AmqpError('INVALID_MESSAGE', 'publishingId needs a producer');
    }
    if (message.exchange === '') message.target = this.#targets.of(message.routingKey, producer);
    message.publishingId = publishingId;
    // Each partition deduplicates by itself, so a replay must reach the same one, which a random message id wouldn't.
    message.partitionKey = partitionKey ?? messageId ?? publishingId?.toString();
  }

  #needsStreamDriver(what: string): AmqpError {
    return new AmqpError('UNSUPPORTED', `The ${this.driver.name} driver has no ${what}; use driver: rabbitStream()`);
  }

  async #sendWhenThereIsRoom(publish: Publish, message: PendingPublish, options: PublishOptions): Promise<void> {
    const { held } = this.outbox;
    const deadline = performance.now() + (options.timeoutMs ?? DEFAULT_TIMEOUT_MS);
    while (publish.crowdedOut) {
      const { messages, bytes } = held;
      await this.departures.until(() => held.messages < messages || held.bytes < bytes, deadline - performance.now());
      const leftMs = Math.floor(deadline - performance.now());
      if (leftMs <= 1) return publish.fail(publish.crowdedOut);
      publish.crowdedOut = undefined;
      message.state = 'waiting';
      this.outbox.send(message, leftMs, options.signal);
    }
  }
}
