/** Receivers, browsers and reply links: the same in both dialects, but for the source that they attach to. */
import type { Browser, Delivery, Receiver, ReceiverOptions, Resource, Verdict } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { InboundMessage } from '../../core/message.js';
import { deliveryCountOf } from '../../wire/rabbitmq.js';
import { ReadAhead } from '../../wire/read-ahead.js';
import type { Composite } from '../codec/composite-table.js';
import { EncodedMessage, RABBITMQ, type MessageSource } from '../codec/message.js';
import { timedOut } from '../protocol/conditions.js';
import type { Connection } from '../protocol/connection.js';
import { SettleMode, type Attachment } from '../protocol/link.js';
import { ReceiverLink } from '../protocol/receiver-link.js';
import type { Session } from '../protocol/session.js';

const OUTCOMES = { accept: 'accepted', release: 'released', reject: 'rejected' } as const;
const REPLY_CREDIT = 10_000;

type Settler = Pick<ReceiverLink, 'settle'>;

export class LinkDelivery extends EncodedMessage implements Delivery {
  readonly #id: number;
  /** The link that brought it, until it is settled. */
  #link: Settler | undefined;

  constructor(bytes: Buffer, source: MessageSource, link: Settler, id: number) {
    super(bytes, source);
    this.#link = link;
    this.#id = id;
  }

  /** On RabbitMQ, a quorum queue's annotation counts as its delivery limit does. The header counts other queues too. */
  get deliveryCount(): number {
    return deliveryCountOf(this) ?? (this.fromRabbitMq ? 0 : this.metadata.deliveryCount);
  }

  settle(verdict: Verdict): boolean {
    const link = this.#link;
    this.#link = undefined;
    return link?.settle(this.#id, OUTCOMES[verdict]) ?? false;
  }
}

class StreamDelivery extends LinkDelivery {
  get offset(): bigint | undefined {
    const offset = this.properties.headers?.['x-stream-offset'];
    return typeof offset === 'number' || typeof offset === 'bigint' ? BigInt(offset) : undefined;
  }

  /** A stream hands nothing out again, whatever the header of a stored message says. */
  override get redelivered(): boolean {
    return false;
  }
}

export function openReceiver(
  session: Session,
  attachment: Attachment,
  source: MessageSource,
  { prefetch, onDelivery, stream }: ReceiverOptions,
): Promise<Receiver> {
  const Received = stream === undefined ? LinkDelivery : StreamDelivery;
  const link: ReceiverLink = new ReceiverLink(session, {
    attachment,
    onMessage: (bytes, id) => onDelivery(new Received(bytes, source, link, id)),
  });
  return startReceiver(link, attachment, source, prefetch);
}

/** Grants no credit until the broker has agreed to all that was asked. */
export async function startReceiver(
  link: ReceiverLink,
  attachment: Attachment,
  source: MessageSource,
  prefetch: number,
): Promise<Receiver> {
  const lacking = shortfall(attachment, await link.opened);
  if (lacking !== undefined) {
    await link.close();
    throw new AmqpError('UNSUPPORTED', `The broker ${lacking}`);
  }
  link.start(prefetch);
  // Other brokers may leave an echo unanswered.
  const flush = source.conventions === RABBITMQ ? () => link.echo() : undefined;
  return { closed: link.closed, close: () => link.close(), stop: () => Promise.resolve(link.stop()), flush };
}

/** Section 3.5.3: a broker leaves out of its answer what it won't do, and would then deliver everything. */
function shortfall({ source: asked }: Attachment, { source, sndSettleMode }: Composite<'attach'>): string | undefined {
  const ignored = Object.keys(asked?.filter ?? {}).filter((name) => (source?.filter?.[name] ?? null) === null);
  if (ignored.length > 0) return `did not accept the filter ${ignored.join(' and ')}`;
  if (asked?.durable && !source?.durable) return 'did not make the subscription durable';
  return sndSettleMode === SettleMode.settled
    ? 'forgets each message as it sends it, so a failure would lose it'
    : undefined;
}

/** Attaches a receiver that takes nothing, and detaches it again. Resolves with the broker's source. */
export async function visit(connection: Connection, attachment: Attachment) {
  // A link with no source looks a durable subscription up.
  const keepsTerminus = attachment.source === undefined || Boolean(attachment.source.durable);
  const link = new ReceiverLink(connection.session(), { attachment, keepsTerminus, onMessage: () => undefined });
  const { source } = await link.opened;
  await link.close();
  return source;
}

/** A link from an address that the broker makes up, and that goes with the link. */
export async function openReplyLink(
  session: Session,
  capability: string,
  source: MessageSource,
  onReply: (reply: InboundMessage) => void,
): Promise<{ link: Resource; address: string }> {
  const link = new ReceiverLink(session, {
    attachment: {
      sndSettleMode: SettleMode.settled,
      source: { kind: 'source', dynamic: true, expiryPolicy: 'link-detach', timeout: 0, capabilities: [capability] },
    },
    onMessage: (bytes) => onReply(new EncodedMessage(bytes, source)),
  });
  const address = (await link.opened).source?.address;
  if (address === undefined) {
    await link.close();
    throw new AmqpError('UNSUPPORTED', 'The broker gave no dynamic address, which replies need');
  }
  link.start(REPLY_CREDIT);
  return { link, address };
}

/** Takes batches by granting credit for them, and hands its messages back itself, in their order. */
export class LinkBrowser implements Browser {
  readonly closed: Promise<AmqpError | undefined>;
  backlog: number | undefined;

  readonly #link: ReceiverLink;
  readonly #readAhead = new ReadAhead(
    (count) => this.#fetch(count),
    () => this.#link.throwIfEnded(),
  );
  /** Only the delivery ids, so that a message which stays costs no memory for its body. */
  readonly #unsettled = new Set<number>();
  #received = 0;
  #pull: { readonly batch: Delivery[]; readonly count: number; readonly finish: () => void } | undefined;
  #closing: Promise<void> | undefined;

  static async open(session: Session, address: string, source: MessageSource): Promise<Browser> {
    const browser = new LinkBrowser(session, address, source);
    await browser.#link.opened;
    return browser;
  }

  private constructor(session: Session, address: string, source: MessageSource) {
    const settler: Settler = { settle: (id, outcome) => this.#unsettled.delete(id) && this.#link.settle(id, outcome) };
    this.#link = new ReceiverLink(session, {
      attachment: { source: { kind: 'source', address } },
      onMessage: (bytes, id) => {
        this.#received++;
        this.#unsettled.add(id);
        const pull = this.#pull;
        if (pull && pull.batch.push(new LinkDelivery(bytes, source, settler, id)) === pull.count) pull.finish();
      },
      onDrained: () => this.#pull?.finish(),
      onAvailable: (count) => (this.backlog ??= this.#received + count),
    });
    this.closed = this.#link.closed;
    void this.closed.then(() => this.#pull?.finish());
  }

  next(wanted = 1): Promise<Delivery | undefined> {
    if (this.#closing !== undefined) return Promise.reject(new AmqpError('CLOSED', 'The browser is closed'));
    return this.#readAhead.next(wanted);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  async #fetch(count: number): Promise<Delivery[]> {
    const link = this.#link;
    const { transport, timeouts } = link.session.context;
    link.throwIfEnded();
    const cancel = transport.deadline(timeouts.callMs, () =>
      link.fail(timedOut('hand out a message', timeouts.callMs)),
    );
    const batch: Delivery[] = [];
    await new Promise<void>((finish) => {
      this.#pull = { batch, count, finish };
      link.pull(count);
    });
    cancel();
    this.#pull = undefined;
    link.throwIfEnded();
    return batch;
  }

  async #close(): Promise<void> {
    try {
      await this.#readAhead.takeRestOfReturned(() => this.#unsettled.size > 0);
      for (const id of this.#unsettled) this.#link.settle(id, 'released');
    } catch {
      // The link has ended, and the broker has taken everything back.
    }
    this.#unsettled.clear();
    await this.#link.close();
  }
}
