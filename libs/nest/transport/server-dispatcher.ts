import type { MessageHandler } from '@nestjs/microservices';
import { isObservable } from 'rxjs';
import {
  currentContext,
  plainFormat,
  stackOf,
  Unprocessable,
  type HandlerCall,
  type Invoke,
  type ReplyFormat,
  type Runtime,
} from '../../runtime/index.js';
import { awaitResult } from '../discovery/results.js';
import { ON_FILTER, WANTS_RAW_ERRORS } from '../internals/rpc-errors.js';
import { withParkReason } from '../parking-rules.js';
import { AmqpServerContext, ChannelShim, RmqMessage } from './context.js';
import { EnvelopeFormat } from './envelope-format.js';
import type { Inbound, InboundReader } from './inbound.js';
import type { TransportSettings } from './options.js';

/** Runs `work` inside Nest's processing hooks, which tracing libraries use. */
export type WithHooks = (context: AmqpServerContext, work: () => Promise<unknown>) => Promise<unknown>;

/** A call's payload, as `decode` gives it to `invoke`. */
interface Routed {
  readonly handler: MessageHandler;
  readonly data: unknown;
  readonly message: RmqMessage;
  readonly pattern: string;
  /** Set for a request in Nest's envelope. */
  readonly envelope: EnvelopeFormat | undefined;
}

/** A caller without the envelope gets what `@AmqpRpc` would send. What Nest's filters let out is for it; an `Error` isn't. */
const PLAIN_FORMAT = plainFormat((error) => (stackOf(error) === undefined ? error : undefined));

/** Takes each of a server's messages to its method. The runtime then replies to a request, and settles an event. */
export class ServerDispatcher {
  readonly #channel = new ChannelShim();
  /** The handlers that have returned without an ack, and were warned of once. */
  readonly #warned = new WeakSet<MessageHandler>();
  #deliveries = 0;

  constructor(
    private readonly name: string,
    private readonly runtime: Runtime,
    private readonly reader: InboundReader,
    private readonly withHooks: WithHooks,
    private readonly settings: TransportSettings,
  ) {}

  /** Finds the method, and opens a reply if the message is a request. */
  readonly decode = async (call: HandlerCall): Promise<Routed> => {
    const [incoming] = call.messages;
    const { replyTo } = incoming.context.properties;
    const openReply = (format: ReplyFormat) => this.runtime.rpcServer.openReply(this.name, incoming, format, true);
    const message = new RmqMessage(incoming, ++this.#deliveries, this.settings.consuming.consumerTag);
    let inbound: Inbound;
    try {
      inbound = await this.reader.read(incoming.context, message.properties);
    } catch (error) {
      // It may be a request or an event, so it is both answered and parked.
      if (replyTo) await openReply(new EnvelopeFormat(this.settings.serializer)).fail(error);
      throw error;
    }

    const { handler, pattern, data, id, enveloped } = inbound;
    const isRequest = Boolean(replyTo) && (enveloped ? id !== undefined : handler?.isEventHandler === false);
    const envelope = isRequest && enveloped ? new EnvelopeFormat(this.settings.serializer, id) : undefined;
    if (isRequest) incoming.reply = openReply(envelope ?? PLAIN_FORMAT);
    call.emit = incoming.reply?.emit;
    call.pattern = pattern;
    if (handler === undefined) throw new Unprocessable('unmatched', `No handler has the pattern '${pattern}'`);
    return { handler, data, message, pattern, envelope };
  };

  readonly invoke: Invoke = (call) => {
    const routed = call.payload as Routed;
    const { handler, data, message, pattern, envelope } = routed;
    const [incoming] = call.messages;
    RmqMessage.settleThrough(message, incoming);
    const context = new AmqpServerContext(incoming.context, message, this.#channel, pattern);
    return this.withHooks(context, async () => {
      if (incoming.reply === undefined) return this.#runEvent(routed, context, call);
      // The serializer may read a store that the start hook has set.
      if (this.settings.serializer) call.settleIn = currentContext();
      const result: unknown = await handler(data, context);
      return envelope && isObservable(result) ? envelope.stream(result, call) : awaitResult(result, call);
    });
  };

  async #runEvent({ handler, data, message }: Routed, context: AmqpServerContext, call: HandlerCall): Promise<void> {
    const manualAck = this.settings.consuming.ack === 'manual';
    context[WANTS_RAW_ERRORS] = true;
    context[ON_FILTER] = () => void (call.filtered = true);
    if (manualAck) this.#channel.track(message);
    try {
      await awaitResult(handler(data, context), call);
    } catch (error) {
      this.#channel.forget(message);
      throw withParkReason(error, 'unknown');
    }
    if (!manualAck || !this.#channel.holds(message) || this.#warned.has(handler)) return;
    this.#warned.add(handler);
    const problem = `The handler of '${context.getPattern()}' returned without settling its message, and noAck: false leaves that to it`;
    const risk = 'If it never does, the queue stalls once the prefetch is used up';
    this.runtime.env.log.warn(`${this.name}'s acks`, `${problem}. ${risk}`);
  }
}
