/** The client's side of SCRAM-SHA-256 (RFC 5802 and RFC 7677), without channel binding. */
import { createHash, createHmac, pbkdf2Sync, randomBytes, timingSafeEqual } from 'node:crypto';
import { AmqpError } from '../../core/errors.js';

const GS2_HEADER = 'n,,';
/** RFC 7677 asks for the lower bound. The upper one keeps a peer from stalling the event loop. */
const ITERATIONS = { min: 4096, max: 600_000 };

const hmac = (key: Uint8Array, text: string) => createHmac('sha256', key).update(text).digest();

function refuse(problem: string): AmqpError {
  return new AmqpError('AUTH_FAILED', `SCRAM-SHA-256 failed: ${problem}`);
}

function attributesOf(message: string): Map<string, string> {
  return new Map(message.split(',').map((part) => [part[0], part.slice(2)]));
}

export class Scram {
  readonly initialResponse: Buffer;

  readonly #password: string;
  readonly #nonce: string;
  readonly #clientFirst: string;
  #serverSignature: Buffer | undefined;
  #verified = false;

  constructor(username: string, password: string, nonce = randomBytes(18).toString('base64')) {
    const name = username.normalize('NFKC').replaceAll('=', '=3D').replaceAll(',', '=2C');
    this.#password = password.normalize('NFKC');
    this.#nonce = nonce;
    this.#clientFirst = `n=${name},r=${nonce}`;
    this.initialResponse = Buffer.from(GS2_HEADER + this.#clientFirst);
  }

  /** The server's signature comes as a second challenge, or with the outcome. */
  respond(challenge: Uint8Array): Buffer {
    if (this.#serverSignature === undefined) return this.#prove(Buffer.from(challenge).toString());
    this.#verify(challenge);
    return Buffer.alloc(0);
  }

  /** Throws unless the server has shown that it knows the password too. */
  finish(additionalData: Uint8Array | undefined): void {
    if (!this.#verified) this.#verify(additionalData ?? Buffer.alloc(0));
  }

  #prove(serverFirst: string): Buffer {
    const attributes = attributesOf(serverFirst);
    const [nonce, salt, iterations] = [attributes.get('r'), attributes.get('s'), Number(attributes.get('i'))];
    if (salt === undefined || attributes.has('m')) throw refuse("the broker's challenge is not understood");
    if (!nonce?.startsWith(this.#nonce) || nonce === this.#nonce)
      throw refuse("the broker's nonce doesn't extend ours");
    if (!Number.isInteger(iterations) || iterations < ITERATIONS.min || iterations > ITERATIONS.max) {
      throw refuse(
        `the broker asks for ${iterations} iterations, and ${ITERATIONS.min} to ${ITERATIONS.max} are allowed`,
      );
    }
    const salted = pbkdf2Sync(this.#password, Buffer.from(salt, 'base64'), iterations, 32, 'sha256');
    const clientKey = hmac(salted, 'Client Key');
    const withoutProof = `c=${Buffer.from(GS2_HEADER).toString('base64')},r=${nonce}`;
    const transcript = `${this.#clientFirst},${serverFirst},${withoutProof}`;
    const signature = hmac(createHash('sha256').update(clientKey).digest(), transcript);
    const proof = Buffer.from(clientKey.map((byte, index) => byte ^ signature[index]));
    this.#serverSignature = hmac(hmac(salted, 'Server Key'), transcript);
    return Buffer.from(`${withoutProof},p=${proof.toString('base64')}`);
  }

  #verify(serverFinal: Uint8Array): void {
    const given = Buffer.from(attributesOf(Buffer.from(serverFinal).toString()).get('v') ?? '', 'base64');
    const expected = this.#serverSignature;
    this.#verified = given.length === expected?.length && timingSafeEqual(given, expected);
    if (!this.#verified) throw refuse('the broker did not prove that it knows the password');
  }
}
