import type { AmqpError } from '../../core/errors.js';
import { malformed, type ByteReader } from '../../wire/byte-reader.js';
import type { Cancel, Transport } from '../../wire/transport.js';
import { refusal } from '../../wire/unencodable.js';
import { CALLS, encodeRequest, RESPONSE, type Answer, type CallName, type Request } from '../codec/commands.js';
import { Code, responseError } from './responses.js';

/** The broker works through a connection's requests one by one, and creating a replicated stream takes a while. */
const CALL_TIMEOUT_MS = 30_000;

const SLOW_CALLS: readonly CallName[] = ['create', 'delete', 'createSuperStream', 'deleteSuperStream'];

interface Pending {
  readonly name: CallName;
  readonly action: string;
  readonly cancelDeadline: Cancel | undefined;
  resolve(answer: unknown): void;
  reject(error: AmqpError): void;
}

/** A connection's requests that await their response. */
export class Calls {
  /** False during the handshake, which has one deadline as a whole. */
  timed = false;

  readonly #pending = new Map<number, Pending>();
  #correlation = 0;
  #ended: AmqpError | undefined;

  /** After `onUnanswered` nobody knows which ids the broker holds, so it must end the connection. */
  constructor(
    private readonly transport: Transport,
    private readonly onUnanswered: (problem: string) => void,
  ) {}

  /** Whether the broker is at work on a request that may take long, and answers nothing else meanwhile. */
  get hasSlowCall(): boolean {
    return [...this.#pending.values()].some(({ name }) => SLOW_CALLS.includes(name));
  }

  /** A request that costs the broker nothing. It has no deadline, since the broker reads nothing during a disk alarm. */
  ping(): Promise<unknown> {
    return this.make('metadata', { streams: [] }, 'ping the broker', false);
  }

  /** `action` completes "Cannot …". */
  make<N extends CallName>(name: N, request: Request<N>, action: string, timed = this.timed): Promise<Answer<N>> {
    if (this.#ended) return Promise.reject(this.#ended);
    const correlation = (this.#correlation = (this.#correlation + 1) >>> 0);
    let frame: Buffer;
    try {
      frame = encodeRequest(name, correlation, request);
    } catch (error) {
      return Promise.reject(refusal('CONFIG_INVALID', `Cannot ${action}`, error));
    }
    return new Promise((resolve, reject) => {
      const expire = () => this.onUnanswered(`a request to ${action} had no answer within ${CALL_TIMEOUT_MS} ms`);
      const cancelDeadline = timed ? this.transport.deadline(CALL_TIMEOUT_MS, expire) : undefined;
      this.#pending.set(correlation, { name, action, cancelDeadline, resolve, reject });
      this.transport.writer().bytes(frame);
    });
  }

  /** Throws `PROTOCOL_ERROR`. */
  onResponse(key: number, reader: ByteReader): void {
    const correlation = reader.uint32();
    const pending = this.#pending.get(correlation);
    if (pending === undefined || (CALLS[pending.name].key | RESPONSE) !== key) {
      throw malformed(`a response with the key 0x${key.toString(16)} answers no request`);
    }
    const { coded, answer } = CALLS[pending.name];
    const code = coded ? reader.uint16() : Code.ok;
    if (code === Code.ok) pending.resolve(answer.read(reader));
    else pending.reject(responseError(code, pending.action));
    pending.cancelDeadline?.();
    this.#pending.delete(correlation);
  }

  /** Fails those under way and all later ones. */
  end(error: AmqpError): void {
    this.#ended = error;
    for (const pending of this.#pending.values()) {
      pending.cancelDeadline?.();
      pending.reject(error);
    }
    this.#pending.clear();
  }
}
