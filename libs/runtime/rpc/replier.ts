import type { AmqpError } from '../../core/errors.js';
import type { MessageProperties, OutboundProperties } from '../../core/message.js';
import type { AmqpContext } from '../consuming/context.js';
import { JobContext } from '../consuming/job.js';
import { DEFAULT_TIMEOUT_MS } from '../publishing/composer.js';
import type { Outbox } from '../publishing/outbox.js';
import { Outgoing } from '../publishing/outgoing.js';

/** golevelup's caller ignores a reply that doesn't echo this header. */
const REQUEST_ID = 'X-Request-ID';

/** Sends replies, over an outbox of their own. */
export class Replier {
  constructor(readonly outbox: Outbox) {}

  /**
   * Resolves with nothing once the broker has the reply, else with why not; `properties` becomes the reply's own.
   * Only a call's single reply is `resendable`: its caller ignores a second one, but would take it for part of a stream.
   */
  send(
    request: AmqpContext,
    body: Uint8Array | string,
    properties: MessageProperties,
    resendable: boolean,
  ): Promise<AmqpError | undefined> {
    const { replyTo = '', correlationId, headers } = request.properties;
    const outbound: OutboundProperties = properties;
    // Some clients use bytes that aren't text as their id.
    outbound.correlationId = correlationId?.includes('\ufffd')
      ? JobContext.messageOf(request).exactProperties().correlationId
      : correlationId;
    if (headers?.[REQUEST_ID] !== undefined)
      outbound.headers = { ...outbound.headers, [REQUEST_ID]: headers[REQUEST_ID] };
    return new Promise((onSettled) => {
      // Never mandatory: RabbitMQ 3.13 returns even a direct reply that it delivered.
      this.outbox.send(new Outgoing('', replyTo, body, outbound, false, resendable, { onSettled }), DEFAULT_TIMEOUT_MS);
    });
  }
}
