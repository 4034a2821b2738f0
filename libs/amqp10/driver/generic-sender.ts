import type { OutcomeSink } from '../../core/driver.js';
import { AmqpError, wrapError } from '../../core/errors.js';
import type { OutboundMessage } from '../../core/message.js';
import type { Composite } from '../codec/composite-table.js';
import type { Conventions } from '../codec/message.js';
import type { Connection } from '../protocol/connection.js';
import { SenderLink } from '../protocol/sender-link.js';
import { LinkSender, type Sending } from './sending.js';

/** Past this many links, idle ones are closed. Replies go to ever new addresses. */
const KEPT_LINKS = 64;
/** With this many messages waiting for credit, the sender is not writable. Below it, one full queue holds up no other. */
const MAX_BACKLOG = 256;

/** To one exchange's address, with the routing key as each message's subject. */
export class AddressSender extends LinkSender {
  readonly #route: { to: string | undefined; exchange: string; subject: string };

  constructor(
    connection: Connection,
    conventions: Conventions,
    exchange: string,
    target: Composite<'target'>,
    onWritable: () => void,
  ) {
    const onChange = () => this.writable && onWritable();
    super(new SenderLink(connection.session(), { attachment: { target }, conventions, onChange }));
    this.#route = { to: target.address, exchange, subject: '' };
  }

  send(routingKey: string, message: OutboundMessage, sink: OutcomeSink): void {
    this.#route.subject = routingKey;
    this.link.send(message, this.#route, sink);
  }
}

/**
 * Straight to queues, over a link for each. An anonymous relay would need only one, but few brokers then say that a
 * queue is missing, and none can be told its capabilities.
 */
export class QueueSender implements Sending {
  readonly closed: Promise<AmqpError | undefined>;
  replyTo: string | undefined;

  readonly #links = new Map<string, SenderLink>();
  /** The links that may have a backlog. */
  readonly #behind = new Set<SenderLink>();
  readonly #stopWatching: () => void;
  #closeRequested = false;
  #failure: AmqpError | undefined;
  #resolveClosed!: (error: AmqpError | undefined) => void;

  constructor(
    private readonly connection: Connection,
    private readonly conventions: Conventions,
    private readonly targetOf: (queue: string) => Composite<'target'>,
    private readonly onWritable: () => void,
  ) {
    this.closed = new Promise((resolve) => (this.#resolveClosed = resolve));
    this.#stopWatching = connection.watch({ onDrain: () => this.#onChange(), onEnd: (error) => this.#end(error) });
  }

  get writable(): boolean {
    if (!this.#usable || this.connection.transport.congested) return false;
    let backlog = 0;
    for (const link of this.#behind) {
      if (link.backlog === 0) this.#behind.delete(link);
      backlog += link.backlog;
    }
    return backlog < MAX_BACKLOG;
  }

  get #usable(): boolean {
    return this.connection.open && !this.#closeRequested && this.#failure === undefined;
  }

  send(queue: string, message: OutboundMessage, sink: OutcomeSink): void {
    if (!this.#usable) throw wrapError('CLOSED', 'The sender is closed', this.#failure);
    let link = this.#links.get(queue);
    if (link === undefined || link.ended) link = this.#attach(queue);
    link.send(message, undefined, sink);
    if (link.backlog > 0) this.#behind.add(link);
  }

  async close(): Promise<void> {
    this.#closeRequested = true;
    await Promise.all(Array.from(this.#links.values(), (link) => link.close()));
    this.#end(undefined);
  }

  fail(error: AmqpError): void {
    this.#end(error);
  }

  #attach(queue: string): SenderLink {
    const attachment = { target: this.targetOf(queue) };
    for (const [name, link] of this.#links) {
      if (this.#links.size < KEPT_LINKS) break;
      if (link.idle && this.#links.delete(name)) void link.close();
    }
    const link: SenderLink = new SenderLink(this.connection.session(), {
      attachment,
      conventions: this.conventions,
      onChange: () => this.#onChange(),
      // The seam has `unknown` only from a sender that is ending.
      onInterrupted: (cause) => this.connection.open && this.#end(cause),
    });
    this.#links.set(queue, link);
    return link;
  }

  #onChange(): void {
    if (this.writable) this.onWritable();
  }

  #end(error: AmqpError | undefined): void {
    if (this.#failure !== undefined) return;
    this.#failure = error ?? new AmqpError('CLOSED', 'The sender is closed');
    this.#stopWatching();
    for (const link of this.#links.values()) link.fail(this.#failure);
    this.#resolveClosed(this.#closeRequested ? undefined : error);
  }
}
