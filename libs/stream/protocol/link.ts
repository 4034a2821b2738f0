import type { Resource } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { Session } from './session.js';

/** The id of a publisher or a subscription is one byte. */
const MAX_LINKS = 256;

/** A connection's publishers, or its subscriptions, by id. */
export class Links<L extends Link> extends Map<number, L> {
  get full(): boolean {
    return this.size >= MAX_LINKS;
  }

  freeId(): number {
    let id = 0;
    while (this.has(id)) id++;
    return id;
  }
}

/** What a publisher and a subscription share: a stream, an id on a connection, and one end. */
export abstract class Link implements Resource {
  readonly id: number;
  readonly closed: Promise<AmqpError | undefined>;
  protected ended = false;

  readonly #siblings: Links<Link>;
  #resolveClosed!: (error: AmqpError | undefined) => void;
  #error: AmqpError | undefined;

  /** The caller has seen to it that `siblings` isn't full. */
  constructor(
    protected readonly session: Session,
    readonly stream: string,
    siblings: Links<Link>,
    private readonly removal: 'deletePublisher' | 'unsubscribe',
  ) {
    this.closed = new Promise((resolve) => (this.#resolveClosed = resolve));
    this.id = siblings.freeId();
    this.#siblings = siblings.set(this.id, this);
  }

  /** The stream was deleted, or the member that served this link went down. */
  abstract onStreamGone(): void;

  /** Its last chance to write in this turn of the event loop, once it has asked with `Session.schedule`. */
  abstract onFlush(): void;

  /** Lets go of all that it holds. */
  protected abstract onEnd(error: AmqpError | undefined): void;

  async close(): Promise<void> {
    this.end(undefined);
    await this.closed;
  }

  /** The id stays taken until the broker has answered, since frames for it may be on their way. */
  end(error: AmqpError | undefined): void {
    if (this.ended) return;
    this.ended = true;
    this.#error = error;
    this.onEnd(error);
    const release = () => {
      this.#siblings.delete(this.id);
      this.#resolveClosed(error);
    };
    this.session.calls.make(this.removal, { id: this.id }, `let go of stream '${this.stream}'`).then(release, release);
  }

  /** Resolves once the broker has accepted the link, and rejects if it has ended by then. */
  protected async attach(request: Promise<unknown>): Promise<this> {
    try {
      await request;
    } catch (error) {
      this.end(error as AmqpError);
    }
    if (this.ended) throw this.#error ?? new AmqpError('CLOSED', 'The connection was closed');
    return this;
  }
}
