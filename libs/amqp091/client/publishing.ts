import type { Outcome, OutcomeSink } from '../../core/driver.js';
import { AmqpError, wrapError } from '../../core/errors.js';
import type { Cancel } from '../../wire/transport.js';
import { timedOut } from '../protocol/calls.js';
import type { ProtocolChannel } from '../protocol/channel.js';
import { type Confirms, NO_SINK } from '../protocol/confirms.js';
import type { Context } from '../protocol/context.js';
import type { PublishProperties } from './types.js';

export interface Ceilings {
  readonly maxBufferedBytes: number;
  readonly maxUnconfirmed: number;
}

type Body = Uint8Array | string;

class PromiseSink implements OutcomeSink {
  constructor(
    private readonly resolve: () => void,
    private readonly reject: (error: unknown) => void,
  ) {}

  onOutcome(outcome: Outcome, cause?: AmqpError): void {
    if (outcome === 'confirmed') this.resolve();
    else if (outcome !== 'unknown') this.reject(cause);
    else this.reject(wrapError('OUTCOME_UNKNOWN', `The message may or may not be stored. ${cause?.message}`, cause));
  }
}

/** What the client adds to a channel's publishing: promises, ceilings and deadlines. */
export class Publishing {
  readonly #channel: ProtocolChannel;
  readonly #context: Context;
  readonly #ceilings: Ceilings;
  #cancelConfirmDeadline: Cancel | undefined;
  #drained: Promise<void> | undefined;
  #settleDrained: ((error?: AmqpError) => void) | undefined;

  constructor(channel: ProtocolChannel, context: Context, ceilings: Ceilings) {
    this.#channel = channel;
    this.#context = context;
    this.#ceilings = ceilings;
    channel.onWritable = () => this.#settleDrained?.();
    void channel.closed.then(() => {
      this.#cancelConfirmDeadline?.();
      this.#settleDrained?.(channel.closedError());
    });
  }

  publish(exchange: string, routingKey: string, body: Body, properties: PublishProperties): boolean {
    this.#send(exchange, routingKey, body, properties, properties.mandatory ?? false, NO_SINK);
    return this.#channel.writable;
  }

  publishConfirmed(exchange: string, routingKey: string, body: Body, properties: PublishProperties): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#channel.confirms === undefined) {
        throw new AmqpError('UNSUPPORTED', 'publishConfirmed needs a channel that was opened with { confirm: true }');
      }
      this.#send(
        exchange,
        routingKey,
        body,
        properties,
        properties.mandatory ?? true,
        new PromiseSink(resolve, reject),
      );
    });
  }

  drained(): Promise<void> {
    if (this.#channel.writable) return Promise.resolve();
    if (!this.#channel.open) return Promise.reject(this.#channel.closedError());
    return (this.#drained ??= new Promise((resolve, reject) => {
      const { transport, timeouts } = this.#context;
      const cancel = transport.deadline(timeouts.callMs, () => {
        this.#settleDrained?.(timedOut(this.#context, 'take more messages', timeouts.callMs));
      });
      this.#settleDrained = (error) => {
        cancel();
        this.#drained = this.#settleDrained = undefined;
        if (error === undefined) resolve();
        else reject(error);
      };
    }));
  }

  #send(
    exchange: string,
    routingKey: string,
    body: Body,
    properties: PublishProperties,
    mandatory: boolean,
    sink: OutcomeSink,
  ): void {
    const channel = this.#channel;
    const { confirms } = channel;
    if (channel.open) this.#checkRoom(confirms);
    channel.publish(exchange, routingKey, body, properties, mandatory, sink);
    if (confirms !== undefined && this.#cancelConfirmDeadline === undefined) this.#startConfirmDeadline(confirms);
  }

  #checkRoom(confirms: Confirms | undefined): void {
    const { maxBufferedBytes, maxUnconfirmed } = this.#ceilings;
    const { transport } = this.#context;
    if (transport.congested && transport.bufferedBytes >= maxBufferedBytes) {
      const message = `maxBufferedBytes (${maxBufferedBytes}) are waiting for the socket; await channel.drained()`;
      throw new AmqpError('BUFFER_FULL', `Cannot publish: ${message}`);
    }
    if (confirms !== undefined && confirms.size >= maxUnconfirmed) {
      throw new AmqpError('BUFFER_FULL', `Cannot publish: maxUnconfirmed (${maxUnconfirmed}) messages await a confirm`);
    }
  }

  /** One timer serves all: when it fires, whatever was pending when it was set has waited long enough. */
  #startConfirmDeadline(confirms: Confirms): void {
    const { transport, timeouts } = this.#context;
    const { lastTag } = confirms;
    this.#cancelConfirmDeadline = transport.deadline(timeouts.callMs, () => {
      this.#cancelConfirmDeadline = undefined;
      confirms.abandon(lastTag, timedOut(this.#context, 'confirm it', timeouts.callMs));
      if (confirms.size > 0) this.#startConfirmDeadline(confirms);
    });
  }
}
