/** Requests to one of Azure Service Bus's `$cbs` and `$management` nodes, as the drafts of AMQP Management have them. */
import { randomUUID } from 'node:crypto';
import { AmqpError } from '../../../core/errors.js';
import type { InboundMessage } from '../../../core/message.js';
import { ByteWriter } from '../../../wire/byte-writer.js';
import { Section } from '../../codec/composite-table.js';
import { writeComposite } from '../../codec/composites.js';
import { EncodedMessage, STANDARD } from '../../codec/message.js';
import type { Value } from '../../codec/types.js';
import { writeDescriptor, writeValue } from '../../codec/value-writer.js';
import { timedOut } from '../../protocol/conditions.js';
import type { Connection } from '../../protocol/connection.js';
import { SettleMode } from '../../protocol/link.js';
import { ReceiverLink } from '../../protocol/receiver-link.js';
import { SenderLink } from '../../protocol/sender-link.js';

const CREDIT = 100;

export interface Status {
  /** As in HTTP. */
  readonly code: number;
  readonly description: string;
}

/** Requests may overlap. When one of its two links ends, or a request goes unanswered, all fail. */
export class NodeClient {
  readonly #replyTo = randomUUID();
  readonly #requests: SenderLink;
  readonly #responses: ReceiverLink;
  readonly #pending = new Map<string, { resolve(status: Status): void; reject(error: AmqpError): void }>();

  constructor(connection: Connection, address: string) {
    const session = connection.session({ alone: true });
    const between = (from: string, to: string) =>
      ({
        sndSettleMode: SettleMode.settled,
        source: { kind: 'source', address: from },
        target: { kind: 'target', address: to },
      }) as const;
    const format = { queue: address, conventions: STANDARD, limits: connection.limits };
    this.#requests = new SenderLink(session, { attachment: between(this.#replyTo, address), conventions: STANDARD });
    this.#responses = new ReceiverLink(session, {
      attachment: between(address, this.#replyTo),
      onMessage: (bytes) => this.#onResponse(new EncodedMessage(bytes, format)),
    });
    void Promise.race([this.#requests.closed, this.#responses.closed]).then((error) => this.close(error));
  }

  get open(): boolean {
    return !this.#requests.ended && !this.#responses.ended;
  }

  async request(properties: { operation: string } & Record<string, string>, body: Value): Promise<Status> {
    await Promise.all([this.#requests.opened, this.#responses.opened]);
    this.#responses.throwIfEnded();
    this.#responses.start(CREDIT);
    const { transport, timeouts } = this.#requests.session.context;
    const messageId = randomUUID();
    const writer = new ByteWriter();
    writeComposite(writer, { kind: 'properties', messageId, replyTo: this.#replyTo });
    writeDescriptor(writer, Section.applicationProperties);
    writeValue(writer, new Map(Object.entries(properties)));
    writeDescriptor(writer, Section.value);
    writeValue(writer, body);
    const cancel = transport.deadline(timeouts.callMs, () =>
      this.close(timedOut(`answer ${properties.operation}`, timeouts.callMs)),
    );
    return new Promise<Status>((resolve, reject) => {
      this.#pending.set(messageId, { resolve, reject });
      this.#requests.sendEncoded(writer.written());
    }).finally(cancel);
  }

  close(error = new AmqpError('CLOSED', 'The link is closed')): void {
    this.#requests.fail(error);
    this.#responses.fail(error);
    for (const request of this.#pending.values()) request.reject(error);
    this.#pending.clear();
  }

  /** `$cbs` spells the two names with hyphens, and `$management` without. */
  #onResponse({ properties: { correlationId = '', headers = {} } }: InboundMessage): void {
    const description = headers.statusDescription ?? headers['status-description'];
    this.#pending.get(correlationId)?.resolve({
      code: Number(headers.statusCode ?? headers['status-code']),
      description: typeof description === 'string' ? description : '',
    });
    this.#pending.delete(correlationId);
  }
}
