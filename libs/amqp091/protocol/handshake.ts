/** The opening of a connection, section 2.2.4: start, tune, open. */
import type { ConnectOptions } from '../../core/connect-options.js';
import { AmqpError } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import { isRecord } from '../../core/schema.js';
import { MIN_FRAME_MAX } from '../../core/url.js';
import { malformed } from '../../wire/byte-reader.js';
import { ByteWriter } from '../../wire/byte-writer.js';
import { isBefore } from '../../wire/rabbitmq.js';
import { refusal } from '../../wire/unencodable.js';
import { writeTable } from '../codec/field-writer.js';
import type { Args, Method } from '../codec/method-table.js';
import { encodeMethod } from '../codec/methods.js';

export type Tuning = Args<'connection.tune'>;

/** What the broker says next, and what we are doing while we wait for it. */
const STAGES = {
  'connection.start': "waiting for the broker's greeting",
  'connection.tune': 'logging in',
  'connection.open-ok': 'agreeing on frameMax and channelMax and opening the vhost',
} as const;

/** RabbitMQ sends none of these notices to a client that doesn't ask. */
const CAPABILITIES = {
  authentication_failure_close: true,
  'basic.nack': true,
  'connection.blocked': true,
  consumer_cancel_notify: true,
  exchange_exchange_bindings: true,
  publisher_confirms: true,
};

const RABBITMQ_MIN_FRAME_MAX = 8192;

export class Handshake {
  serverProperties: FieldTable = {};
  /** What was agreed. 0 means no limit, or no heartbeats. */
  tuning: Tuning = { channelMax: 0, frameMax: 0, heartbeat: 0 };

  readonly #options: ConnectOptions;
  #expected: keyof typeof STAGES = 'connection.start';

  constructor(options: ConnectOptions) {
    this.#options = options;
  }

  get stage(): string {
    return STAGES[this.#expected];
  }

  /** The frames that answer `method`, or `undefined` once the connection is open. Throws `AmqpError`. */
  answer(method: Method): Buffer[] | undefined {
    if (method.name === 'connection.secure') {
      throw this.#refuse('AUTH_FAILED', `it sent a challenge, which ${this.#options.mechanism} cannot answer`);
    }
    if (method.name !== this.#expected) throw malformed(`${method.name} came where ${this.#expected} was due`);
    switch (method.name) {
      case 'connection.start':
        this.#expected = 'connection.tune';
        this.serverProperties = method.serverProperties;
        return [this.#logIn(Buffer.from(method.mechanisms).toString().split(' '))];
      case 'connection.tune':
        this.#expected = 'connection.open-ok';
        this.tuning = this.#tune(method);
        return [
          encodeMethod(0, 'connection.tune-ok', this.tuning),
          encodeMethod(0, 'connection.open', { vhost: this.#options.endpoint.vhost }),
        ];
      default:
        return undefined;
    }
  }

  #logIn(offered: string[]): Buffer {
    const { mechanism, connectionName, clientProperties: given } = this.#options;
    if (!offered.includes(mechanism)) {
      throw this.#refuse('AUTH_FAILED', `it offers ${offered.join(', ')}, but not the mechanism ${mechanism}`);
    }
    const response = this.#saslResponse();
    const clientProperties = {
      product: 'nestjs-amqp-kit',
      platform: `Node.js ${process.version}`,
      connection_name: connectionName,
      ...given,
      capabilities: { ...(isRecord(given.capabilities) ? (given.capabilities as FieldTable) : {}), ...CAPABILITIES },
    };
    try {
      return encodeMethod(0, 'connection.start-ok', { clientProperties, mechanism, response, locale: 'en_US' });
    } catch (error) {
      throw refusal('CONFIG_INVALID', `Cannot connect to ${this.#options.endpoint.label}`, error);
    }
  }

  #saslResponse(): Uint8Array {
    const { mechanism, username, password } = this.#options;
    const writer = new ByteWriter();
    switch (mechanism) {
      case 'PLAIN':
        if (`${username}${password}`.includes('\0')) {
          throw this.#refuse('CONFIG_INVALID', 'PLAIN cannot carry a NUL in the user name or password');
        }
        writer.utf8(`\0${username}\0${password}`);
        return writer.written();
      case 'AMQPLAIN':
        // A table without its size.
        writeTable(writer, { LOGIN: username, PASSWORD: password }, 1);
        return writer.written().subarray(4);
      case 'EXTERNAL':
      case 'ANONYMOUS':
        return writer.written();
      default:
        throw this.#refuse('CONFIG_INVALID', `the mechanism ${mechanism} is not available over AMQP 0-9-1`);
    }
  }

  /** RabbitMQ answers values that it dislikes by hanging up, three seconds later and without a word. */
  #tune(offer: Tuning): Tuning {
    const { channelMax, frameMax: wanted, heartbeatSeconds } = this.#options;
    if (offer.frameMax !== 0 && offer.frameMax < MIN_FRAME_MAX)
      throw malformed(`a frame_max of ${offer.frameMax} was offered`);
    if (wanted !== undefined && wanted < RABBITMQ_MIN_FRAME_MAX && this.#isRabbitMq41OrLater()) {
      throw this.#refuse('CONFIG_INVALID', `frameMax is ${wanted}, and it needs at least ${RABBITMQ_MIN_FRAME_MAX}`);
    }
    return {
      channelMax: lower(offer.channelMax, channelMax),
      frameMax: lower(offer.frameMax, wanted),
      heartbeat: heartbeatSeconds ?? offer.heartbeat,
    };
  }

  #isRabbitMq41OrLater(): boolean {
    const { product, version } = this.serverProperties;
    return product === 'RabbitMQ' && !isBefore(version, 4, 1);
  }

  #refuse(code: 'AUTH_FAILED' | 'CONFIG_INVALID', reason: string): AmqpError {
    return new AmqpError(code, `Cannot connect to ${this.#options.endpoint.label}: ${reason}`);
  }
}

/** The lower of two limits, where 0 is none. */
function lower(offered: number, wanted = 0): number {
  return offered === 0 || wanted === 0 ? Math.max(offered, wanted) : Math.min(offered, wanted);
}
