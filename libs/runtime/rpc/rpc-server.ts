import type { DriverConnection, Sender } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { MessageProperties, OutboundProperties } from '../../core/message.js';
import { JobContext } from '../consuming/delivery-attempt.js';
import { DEFAULT_TIMEOUT_MS } from '../message/message-factory.js';
import type { Observation, Observer } from '../middleware/tracing.js';
import type { AmqpContext } from '../options/context.js';
import { PendingPublish } from '../publishing/pending-publish.js';
import type { PublishBuffer } from '../publishing/publish-buffer.js';

/** golevelup's caller ignores a reply that doesn't echo this header. */
const REQUEST_ID = 'X-Request-ID';

export function openReplySender(
  connection: DriverConnection,
  exchange: string,
  onWritable: () => void,
): Promise<Sender> {
  return connection.openSender({ exchange, onWritable, replies: true });
}

/** Sends replies, over an outbox of their own. */
export class Replier {
  constructor(
    readonly outbox: PublishBuffer,
    /** On the replies of streams, which a handler can make faster than they leave. */
    private readonly bounds: { readonly maxMessages: number; readonly maxBytes: number },
    private readonly observer: Observer | undefined,
  ) {}

  /**
   * Resolves with nothing once the broker has the reply, else with why not; `properties` becomes the reply's own.
   * Only a call's `last` reply is resent after a lost connection: its caller ignores a repeat of that one alone.
   */
  send(
    request: AmqpContext,
    body: Uint8Array | string,
    properties: MessageProperties,
    last: boolean,
  ): Promise<AmqpError | undefined> {
    const { messages, bytes } = this.outbox.held;
    if (!last && (messages >= this.bounds.maxMessages || bytes >= this.bounds.maxBytes)) {
      return Promise.resolve(
        new AmqpError('BUFFER_FULL', `${messages} replies wait to be sent; slow the stream, or raise publishBuffer`),
      );
    }
    const { replyTo = '', correlationId, headers } = request.properties;
    const outbound: OutboundProperties = properties;
    // Some clients use bytes that aren't text as their id.
    outbound.correlationId = correlationId?.includes('\ufffd')
      ? JobContext.messageOf(request).exactProperties().correlationId
      : correlationId;
    if (headers?.[REQUEST_ID] !== undefined)
      outbound.headers = { ...outbound.headers, [REQUEST_ID]: headers[REQUEST_ID] };
    const observation = this.observer?.send('reply', '', replyTo, outbound, JobContext.observationOf(request));
    const sent = new Promise<AmqpError | undefined>((onSettled) => {
      // Never mandatory: RabbitMQ 3.13 returns even a direct reply that it delivered.
      this.outbox.send(new PendingPublish('', replyTo, body, outbound, false, last, { onSettled }), DEFAULT_TIMEOUT_MS);
    });
    if (observation !== undefined) endWith(observation, sent);
    return sent;
  }
}

function endWith(observation: Observation, sent: Promise<AmqpError | undefined>): void {
  void sent.then((error) => observation.end(error));
}
