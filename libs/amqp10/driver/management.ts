/** RabbitMQ's "HTTP over AMQP": requests and responses over a pair of links to `/management`. */
import { isMap } from 'node:util/types';
import { AmqpError, asAmqpError } from '../../core/errors.js';
import { ByteReader } from '../../wire/byte-reader.js';
import { ByteWriter } from '../../wire/byte-writer.js';
import { Section } from '../codec/composite-table.js';
import { readComposite, readDescriptor, writeComposite } from '../codec/composites.js';
import { RABBITMQ } from '../codec/message.js';
import { textOf, type Value } from '../codec/types.js';
import { readValue, skipValue } from '../codec/value-reader.js';
import { writeDescriptor, writeValue } from '../codec/value-writer.js';
import { timedOut } from '../protocol/conditions.js';
import type { Connection } from '../protocol/connection.js';
import { SettleMode } from '../protocol/link.js';
import { ReceiverLink } from '../protocol/receiver-link.js';
import { SenderLink } from '../protocol/sender-link.js';

const ADDRESS = '/management';

export interface Response {
  readonly status: number;
  /** A refusal's explanation. */
  readonly text: string;
  readonly fields: ReadonlyMap<Value, Value>;
}

/**
 * RabbitMQ answers a missing permission by ending the session. So calls run one at a time, on a session that serves
 * nothing else and is begun again when it is gone.
 */
export class Management {
  readonly #connection: Connection;
  readonly #waiting: { run(): Promise<void>; reject(error: AmqpError): void }[] = [];
  #working = false;
  #pair: LinkPair | undefined;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  request(method: string, path: string, body: Value = null): Promise<Response> {
    return this.#inTurn(() => {
      if (!this.#pair?.open) this.#pair = new LinkPair(this.#connection);
      return this.#pair.request(method, path, body);
    });
  }

  /** Attaches a sender and detaches it again, which is the only way to ask for an exchange. Rejects as the attach does. */
  probe(address: string): Promise<void> {
    return this.#inTurn(async () => {
      const attachment = { target: { kind: 'target', address } } as const;
      const link = new SenderLink(this.#connection.session({ alone: true }), { attachment, conventions: RABBITMQ });
      await link.opened;
      await link.close();
    });
  }

  #inTurn<T>(call: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ run: async () => resolve(await call()), reject });
      if (!this.#working) void this.#work();
    });
  }

  async #work(): Promise<void> {
    this.#working = true;
    for (let job = this.#waiting.shift(); job !== undefined; job = this.#waiting.shift()) {
      try {
        await job.run();
      } catch (thrown) {
        const error = asAmqpError(thrown, 'PROTOCOL_ERROR');
        job.reject(error);
        // A broker that doesn't answer would make each of the others wait out a deadline of its own.
        if (error.code === 'TIMEOUT') for (const other of this.#waiting.splice(0)) other.reject(error);
      }
    }
    this.#working = false;
  }
}

/** Carries one request at a time. */
class LinkPair {
  readonly #requests: SenderLink;
  readonly #responses: ReceiverLink;
  #answer: ((response: Buffer | undefined) => void) | undefined;

  constructor(connection: Connection) {
    const session = connection.session({ alone: true });
    const attachment = {
      name: 'management',
      sndSettleMode: SettleMode.settled,
      source: { kind: 'source', address: ADDRESS },
      target: { kind: 'target', address: ADDRESS },
      properties: { paired: true },
    } as const;
    this.#requests = new SenderLink(session, { attachment, conventions: RABBITMQ });
    this.#responses = new ReceiverLink(session, { attachment, onMessage: (bytes) => this.#answer?.(bytes) });
    void Promise.race([this.#requests.closed, this.#responses.closed]).then((error) => {
      this.#fail(error ?? new AmqpError('CLOSED', 'The connection is closed'));
    });
  }

  get open(): boolean {
    return !this.#requests.ended && !this.#responses.ended;
  }

  async request(method: string, path: string, body: Value): Promise<Response> {
    await Promise.all([this.#requests.opened, this.#responses.opened]);
    this.#responses.throwIfEnded();
    const { transport, timeouts } = this.#requests.session.context;
    const cancel = transport.deadline(timeouts.callMs, () =>
      this.#fail(timedOut(`answer ${method} ${path}`, timeouts.callMs)),
    );
    const response = await new Promise<Buffer | undefined>((resolve) => {
      this.#answer = resolve;
      this.#responses.start(2);
      this.#requests.sendEncoded(encodeRequest(method, path, body));
    });
    cancel();
    if (response === undefined) this.#responses.throwIfEnded();
    return decodeResponse(response);
  }

  #fail(error: AmqpError): void {
    this.#requests.fail(error);
    this.#responses.fail(error);
    this.#answer?.(undefined);
  }
}

function encodeRequest(method: string, path: string, body: Value): Buffer {
  const writer = new ByteWriter();
  writeComposite(writer, { kind: 'properties', messageId: 'request', to: path, subject: method, replyTo: '$me' });
  writeDescriptor(writer, Section.value);
  writeValue(writer, body);
  return writer.written();
}

function decodeResponse(bytes: Buffer | undefined): Response {
  const reader = new ByteReader(bytes);
  let status = NaN;
  let body: Value = null;
  while (reader.remaining > 0) {
    const section = readDescriptor(reader);
    if (section === Section.value) {
      body = readValue(reader, 1000);
    } else if (section === Section.properties) {
      const properties = readComposite(reader, section);
      if (properties.kind === 'properties') status = Number(properties.subject);
    } else {
      skipValue(reader);
    }
  }
  return { status, text: textOf(body) ?? '', fields: isMap(body) ? body : new Map() };
}
