/** The opening of a connection: peer properties, SASL, tune, open. */
import type { ConnectOptions } from '../../core/connect-options.js';
import { AmqpError } from '../../core/errors.js';
import { MIN_FRAME_MAX } from '../../core/url.js';
import { malformed } from '../../wire/byte-reader.js';
import type { Transport } from '../../wire/transport.js';
import { encodeNotice, HEARTBEAT, type Tuning } from '../codec/commands.js';
import type { Properties } from '../codec/fields.js';
import type { Calls } from './calls.js';

/** Where a node's stream listener is. */
export interface NodeAddress {
  readonly host: string;
  readonly port: number;
}

/** An entry's size has 31 bits. */
const LARGEST_FRAME = 2 ** 31 - 1;

export class Handshake {
  /** What it is doing, to follow the word "while". */
  stage = "waiting for the broker's greeting";
  /** The largest frame that we may send. */
  frameMax = LARGEST_FRAME;
  /** What the node that answered calls itself, which is how metadata names it. */
  node: NodeAddress = { host: '', port: 0 };
  /** Takes the broker's Tune, which is no response to any request. */
  onTune!: (offer: Tuning) => void;

  readonly #offer = new Promise<Tuning>((resolve) => (this.onTune = resolve));
  readonly #action: string;

  constructor(
    private readonly calls: Calls,
    private readonly transport: Transport,
    private readonly options: ConnectOptions,
  ) {
    this.#action = `connect to ${options.endpoint.label}`;
  }

  async run(): Promise<void> {
    const { calls, options } = this;
    this.#checkVersion(await calls.make('peerProperties', { properties: this.#clientProperties() }, this.#action));

    this.stage = 'logging in';
    const offered = await calls.make('saslHandshake', {}, this.#action);
    if (!offered.includes(options.mechanism)) {
      throw this.#refuse('AUTH_FAILED', `it offers ${offered.join(', ')}, but not the mechanism ${options.mechanism}`);
    }
    await this.logIn(options.password, this.#action);

    this.stage = 'agreeing on frameMax and opening the vhost';
    this.#tune(await this.#offer);
    const opened = await calls.make('open', { vhost: options.endpoint.vhost }, this.#action);
    this.node = { host: opened.advertised_host, port: Number(opened.advertised_port) };
  }

  /** On an open connection, this replaces the secret. */
  async logIn(password: string, action: string): Promise<void> {
    const { mechanism, username } = this.options;
    if (mechanism !== 'PLAIN' && mechanism !== 'EXTERNAL' && mechanism !== 'ANONYMOUS') {
      throw this.#refuse('CONFIG_INVALID', `the mechanism ${mechanism} is not available over the stream protocol`);
    }
    if (mechanism === 'PLAIN' && `${username}${password}`.includes('\0')) {
      throw this.#refuse('CONFIG_INVALID', 'PLAIN cannot carry a NUL in the user name or password');
    }
    const response = Buffer.from(mechanism === 'PLAIN' ? `\0${username}\0${password}` : '');
    await this.calls.make('saslAuthenticate', { mechanism, response }, action);
  }

  #clientProperties(): Properties {
    const properties: Record<string, string> = {
      product: 'nestjs-amqp-kit',
      platform: `Node.js ${process.version}`,
      connection_name: this.options.connectionName,
    };
    for (const [name, value] of Object.entries(this.options.clientProperties)) {
      if (typeof value === 'object') {
        throw this.#refuse('CONFIG_INVALID', `clientProperties.${name} must be a string over the stream protocol`);
      }
      if (value !== undefined) properties[name] = String(value);
    }
    return properties;
  }

  /** An older broker ignores a filter, and closes the connection on a command that it doesn't know. */
  #checkVersion({ version = '' }: Properties): void {
    const [major, minor] = version.split('.').map(Number);
    if (major === 3 && minor < 13) {
      throw this.#refuse('CONFIG_INVALID', `it is RabbitMQ ${version}, and the stream driver needs 3.13 or later`);
    }
  }

  #tune(offer: Tuning): void {
    const { frameMax = LARGEST_FRAME, heartbeatSeconds = offer.heartbeatSeconds } = this.options;
    this.frameMax = Math.min(offer.frameMax || LARGEST_FRAME, frameMax, LARGEST_FRAME);
    if (this.frameMax < MIN_FRAME_MAX) throw malformed(`a frame size of ${offer.frameMax} was offered`);
    this.transport.writer().bytes(encodeNotice('tuned', { frameMax: this.frameMax, heartbeatSeconds }));
    this.transport.startHeartbeats(Math.min(heartbeatSeconds, 0xffff) * 1000, HEARTBEAT);
  }

  #refuse(code: 'AUTH_FAILED' | 'CONFIG_INVALID', reason: string): AmqpError {
    return new AmqpError(code, `Cannot ${this.#action}: ${reason}`);
  }
}
