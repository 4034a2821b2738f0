/** The opening of a connection: the SASL layer (section 5.3), then `open` (section 2.4.1). */
import type { ConnectOptions } from '../../core/connect-options.js';
import { AmqpError } from '../../core/errors.js';
import { malformed } from '../../wire/byte-reader.js';
import type { Composite } from '../codec/composite-table.js';
import { AMQP_HEADER, SASL_HEADER } from '../codec/frames.js';
import { Scram } from './scram.js';

/** What the broker sends next, and what we are doing while we wait for it. */
const STAGES = {
  'sasl-mechanisms': "waiting for the broker's greeting",
  'sasl-outcome': 'logging in',
  open: 'opening the connection',
} as const;

/** Section 5.3.3.6. The other codes blame the broker's own state. */
const SASL_OK = 0;
const SASL_AUTH = 1;

export interface HandshakeOutput {
  write(body: Composite): void;
  /** The SASL layer is done: both peers start again with a protocol header. */
  beginAmqp(): void;
}

export class Handshake {
  readonly #options: ConnectOptions;
  readonly #output: HandshakeOutput;
  #expected: keyof typeof STAGES = 'sasl-mechanisms';
  #scram: Scram | undefined;

  constructor(options: ConnectOptions, output: HandshakeOutput) {
    this.#options = options;
    this.#output = output;
  }

  get stage(): string {
    return STAGES[this.#expected];
  }

  get loggedIn(): boolean {
    return this.#expected === 'open';
  }

  checkHeader(header: Buffer): void {
    if (!header.equals(this.loggedIn ? AMQP_HEADER : SASL_HEADER)) throw malformed(explainStranger(header));
  }

  /** Throws `AmqpError`. */
  onSasl(frame: Composite): void {
    if (frame.kind === 'sasl-challenge' && this.#expected === 'sasl-outcome') {
      if (!this.#scram)
        throw this.#refuse('AUTH_FAILED', `it sent a challenge, which ${this.#options.mechanism} cannot answer`);
      this.#output.write({ kind: 'sasl-response', response: this.#scram.respond(frame.challenge) });
    } else if (frame.kind === 'sasl-mechanisms' && this.#expected === frame.kind) {
      this.#expected = 'sasl-outcome';
      this.#logIn(frame.mechanisms);
    } else if (frame.kind === 'sasl-outcome' && this.#expected === frame.kind) {
      if (frame.code === SASL_AUTH) throw this.#refuse('AUTH_FAILED', 'the broker refused the credentials');
      if (frame.code !== SASL_OK)
        throw this.#refuse('CONNECT_FAILED', `logging in failed with the SASL code ${frame.code}`);
      this.#scram?.finish(frame.additionalData);
      this.#expected = 'open';
      this.#output.beginAmqp();
    } else {
      throw malformed(`${frame.kind} came where ${this.#expected} was due`);
    }
  }

  #logIn(offered: readonly string[]): void {
    const { mechanism, endpoint } = this.#options;
    if (!offered.includes(mechanism)) {
      throw this.#refuse('AUTH_FAILED', `it offers ${offered.join(', ')}, but not the mechanism ${mechanism}`);
    }
    this.#output.write({
      kind: 'sasl-init',
      mechanism,
      initialResponse: this.#initialResponse(),
      hostname: endpoint.host,
    });
  }

  #initialResponse(): Uint8Array {
    const { mechanism, username, password } = this.#options;
    switch (mechanism) {
      case 'PLAIN':
        if (`${username}${password}`.includes('\0')) {
          throw this.#refuse('CONFIG_INVALID', 'PLAIN cannot carry a NUL in the user name or password');
        }
        return Buffer.from(`\0${username}\0${password}`);
      case 'SCRAM-SHA-256':
        this.#scram = new Scram(username, password);
        return this.#scram.initialResponse;
      case 'ANONYMOUS':
        return Buffer.from('anonymous');
      case 'EXTERNAL':
        return Buffer.alloc(0);
      default:
        throw this.#refuse('CONFIG_INVALID', `the mechanism ${mechanism} is not available over AMQP 1.0`);
    }
  }

  #refuse(code: 'AUTH_FAILED' | 'CONFIG_INVALID' | 'CONNECT_FAILED', reason: string): AmqpError {
    return new AmqpError(code, `Cannot connect to ${this.#options.endpoint.label}: ${reason}`);
  }
}

function explainStranger(header: Buffer): string {
  const start = header.toString('latin1', 0, 4);
  if (header.equals(AMQP_HEADER)) return 'it answered without the SASL layer, which this driver always uses';
  if (start === 'AMQP' && header[5] !== 1) {
    return 'it speaks AMQP 0-9-1, not 1.0; leave out the driver option to use the default driver';
  }
  if (start === 'HTTP')
    return 'it speaks HTTP; if this is the management port, use the AMQP port, or ws:// for a WebSocket';
  if (header[0] === 0x15 || start === 'AMQP')
    return 'it did not answer in plain AMQP 1.0; if this is a TLS port, use amqps://';
  return 'it did not answer with the header of AMQP 1.0';
}
