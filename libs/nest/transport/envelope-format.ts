import type { Serializer } from '@nestjs/microservices';
import { isObservable, type Observable } from 'rxjs';
import { messageOf } from '../../core/errors.js';
import type { MessageProperties } from '../../core/message.js';
import { JobContext, RPC_HEADER, type AmqpContext, type Runtime } from '../../runtime/index.js';
import { payloadOf, serialize } from './records.js';

/** Nest's reply envelope. A Nest 12 client takes one with any other key for a foreign payload. */
export interface ReplyPacket {
  id?: unknown;
  status?: 'error';
  err?: unknown;
  response?: unknown;
  isDisposed?: true;
}

export const INTERNAL_ERROR = { status: 'error', message: 'Internal server error' };

/** Answers in the built-in transport's format. */
export class EnvelopeReplies {
  constructor(
    private readonly name: string,
    private readonly runtime: Runtime,
    private readonly serializer: Serializer | undefined,
  ) {}

  /** Sends a handler's result. Resolves when its last reply has left; never rejects. */
  answer(request: AmqpContext, result: unknown): Promise<unknown> {
    return isObservable(result)
      ? this.#stream(request, result)
      : this.finish(request, { response: result, isDisposed: true });
  }

  /** Sends the packet that ends a call, or failing that an error, so that the caller needn't wait for its timeout. */
  async finish(request: AmqpContext, packet: ReplyPacket): Promise<void> {
    if (packet.err !== undefined) JobContext.observationOf(request)?.fail(packet.err);
    if (!(await this.#send(request, packet, true)))
      await this.#send(request, { err: INTERNAL_ERROR, isDisposed: true }, true);
  }

  /** A value is held back for one tick, so that the end of the stream can ride on it. */
  #stream(request: AmqpContext, values: Observable<unknown>): Promise<void> {
    return new Promise((resolve) => {
      let held: ReplyPacket | undefined;
      let sent = 0;
      let ended = false;
      const sending = new Set<Promise<void>>();
      let broken = false;

      const flush = (): void => {
        if (held === undefined) return;
        const packet = held;
        held = undefined;
        const taken = !broken && this.#send(request, packet, false, sent++);
        // No value may follow one that couldn't be encoded.
        broken ||= taken === false;
        const done = Promise.resolve(taken).then((ok) => {
          sending.delete(done);
          broken ||= !ok;
          if (!ok) end({});
        });
        sending.add(done);
      };
      const end = (packet: ReplyPacket): void => {
        if (ended) return;
        ended = true;
        if (sent > 0 || 'err' in packet) flush();
        const last = { ...held, ...packet, isDisposed: true } as const;
        held = undefined;
        queueMicrotask(() => subscription.unsubscribe());
        // The end waits for the values, since a caller must not take a stream with a gap for a whole one.
        resolve(
          Promise.all(sending).then(() =>
            this.finish(request, broken ? { err: INTERNAL_ERROR, isDisposed: true } : last),
          ),
        );
      };

      const subscription = values.subscribe({
        next: (response) => {
          if (ended) return;
          flush();
          held = { response };
          process.nextTick(flush);
        },
        error: (err: unknown) => end({ err: err ?? INTERNAL_ERROR }),
        complete: () => end({}),
      });
      if (ended) return;
      const interrupt = () => end({ err: INTERNAL_ERROR });
      if (request.signal.aborted) interrupt();
      else request.signal.addEventListener('abort', interrupt, { once: true });
    });
  }

  /** Whether the broker took it. False at once if it can't be encoded. */
  #send(request: AmqpContext, packet: ReplyPacket, last: boolean, place?: number): Promise<boolean> | false {
    const { composer, replier, env } = this.runtime;
    const failed = (error: unknown): false => {
      JobContext.observationOf(request)?.fail(error);
      env.log.error(`${this.name}'s replies`, `${this.name} couldn't reply: ${messageOf(error)}`);
      return false;
    };
    try {
      const { envelope, options } = serialize(packet, this.serializer);
      const payload = payloadOf(envelope, options);
      const properties: MessageProperties = options
        ? composer.propertiesOf(composer.optionsFor('', '', options), false)
        : {};
      if (place !== undefined) (properties.headers ??= {})[RPC_HEADER.stream] = place;
      const body = composer.bodyOf('', '', payload, properties, undefined);
      return replier.send(request, body, properties, last).then((error) => error === undefined || failed(error));
    } catch (error) {
      return failed(error);
    }
  }
}
