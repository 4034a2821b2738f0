/** What a receiver of the generic dialect attaches to: a queue, or a subscription to a topic. */
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { ReceiverOptions } from '../../core/driver.js';
import { AmqpError, invalidConfig, onCode, unsupported } from '../../core/errors.js';
import type { Fields } from '../codec/composite-table.js';
import { ORIGIN_HEADER } from '../codec/jms.js';
import { described, type Described, isTagged, scalar, type Scalar, textOf } from '../codec/types.js';
import type { Connection } from '../protocol/connection.js';
import type { Attachment } from '../protocol/link.js';
import { resolveAddress } from './addresses.js';
import type { Broker } from './brokers.js';
import type { Amqp10Options, Amqp10Source } from './options.js';
import { visit } from './receiving.js';

/** From the registry of filters at amqp.org: `apache.org:no-local-filter:list` and `apache.org:selector-filter:string`. */
const NO_LOCAL = scalar('ulong', 0x468c_0000_0003);
const SELECTOR = scalar('ulong', 0x468c_0000_0004);
/** Section 3.5.5: the terminus and its unsettled deliveries are both kept. */
const DURABLE = { durable: 2, expiryPolicy: 'never' };
/** With `global`, replicas find the subscription whatever their container ids. */
const SHARED = ['shared', 'global'];
const OUTCOMES = {
  // A message that its consumer took along when it died counts as a failed delivery.
  defaultOutcome: { kind: 'modified', deliveryFailed: true },
  outcomes: ['accepted', 'rejected', 'released', 'modified'].map((outcome) => `amqp:${outcome}:list`),
} as const;
const HIGHEST_CLASSIC_PRIORITY = 127;

export class GenericSource {
  readonly attachment: Attachment;
  /** The address, if it is a queue's. A message to a topic has come through an exchange. */
  readonly queueAddress: string | undefined;
  /** The name of its durable subscription. */
  readonly subscription: string | undefined;

  readonly #shared: boolean;

  /** Throws `UNSUPPORTED` or `CONFIG_INVALID`. */
  constructor(
    { queue, topic, priority }: Pick<ReceiverOptions, 'queue' | 'topic' | 'priority'>,
    private readonly broker: Broker,
    options: Amqp10Options,
  ) {
    const { sources = {} } = options;
    const wanted = Object.hasOwn(sources, queue) ? sources[queue] : {};
    const isBound = topic !== undefined && queue !== '';
    this.#shared = wanted.shared ?? (isBound && broker.sharesSubscriptions && !wanted.noLocal);
    // With the topic in its name, a handler that moves to another topic doesn't make the broker replace it.
    this.subscription =
      wanted.durableSubscription ?? (isBound ? `${topic}.${queue}` : this.#shared ? queue : undefined);
    this.#checkSubscription(options);

    const node = { kind: topic === undefined ? 'queue' : 'exchange', name: topic ?? queue, role: 'source' } as const;
    const type = (topic ?? this.subscription) === undefined ? 'queue' : 'topic';
    const { address, capabilities } = resolveAddress(node, type, broker, options);
    this.queueAddress = capabilities?.includes('topic') ? undefined : address;
    this.attachment = {
      name: this.#linkName(),
      source: {
        kind: 'source',
        address: address + addressOptions(priority, broker),
        capabilities: this.#shared ? [...new Set([...(capabilities ?? []), ...SHARED])] : capabilities,
        filter: filtersOf(wanted, broker.conventions.origin),
        ...(this.subscription !== undefined && DURABLE),
        ...OUTCOMES,
      },
      properties: priority !== undefined && broker.kind === 'artemis' ? { priority } : undefined,
    };
  }

  /**
   * Creates the durable subscription if it is missing. A JMS broker deletes one, with all its messages, when a receiver asks
   * for it with other filters. On Artemis a link without a source only looks at it, so that can be refused with
   * `TOPOLOGY_MISMATCH`. ActiveMQ Classic takes even such a link as asking for no filter.
   */
  async ensureSubscription(connection: Connection): Promise<void> {
    const lookUp = { name: this.#linkName(), desiredCapabilities: this.#shared ? SHARED : undefined };
    const found =
      this.broker.kind === 'artemis' && (await visit(connection, lookUp).catch(onCode('NOT_FOUND', undefined)));
    if (!found) return void (await visit(connection, { ...this.attachment, name: this.#linkName() }));
    const [existing, asked] = [describeFilters(found.filter), describeFilters(this.attachment.source?.filter)];
    if (existing === asked) return;
    const problem = `The durable subscription '${this.subscription}' has ${existing}, and the app asks for ${asked}`;
    const fix = 'Give it a new name in durableSubscription, or delete it on the broker once it is empty';
    throw new AmqpError('TOPOLOGY_MISMATCH', `${problem}. The broker would delete its messages to change it. ${fix}`);
  }

  /** The links of a shared subscription differ in what follows the bar. */
  #linkName(): string | undefined {
    return this.#shared ? `${this.subscription}|global-${randomUUID()}` : this.subscription;
  }

  #checkSubscription({ containerId }: Amqp10Options): void {
    if (this.#shared && !this.broker.sharesSubscriptions) throw unsupported('The broker has no shared subscriptions');
    if (this.#shared && this.subscription?.includes('|'))
      throw invalidConfig(`The name of the shared subscription '${this.subscription}' may not hold a '|'`);
    if (this.#shared || this.subscription === undefined || containerId !== undefined) return;
    const problem = `The subscription '${this.subscription}' can't be shared`;
    throw unsupported(`${problem}, so it serves one replica and needs the containerId option of amqp10()`);
  }
}

function addressOptions(priority: number | undefined, { kind }: Broker): string {
  if (priority === undefined || kind === 'artemis') return '';
  if (kind === 'other') throw unsupported('Over AMQP 1.0, this broker has no consumer priorities');
  if (priority >= 0 && priority <= HIGHEST_CLASSIC_PRIORITY) return `?consumer.priority=${priority}`;
  throw unsupported(`ActiveMQ Classic has consumer priorities only from 0 to ${HIGHEST_CLASSIC_PRIORITY}`);
}

/** Where the app's messages carry its `origin`, no-local is a selector on that. */
function filtersOf({ selector: given, noLocal }: Amqp10Source, origin: string | undefined): Fields | undefined {
  if (given === undefined && !noLocal) return undefined;
  // Artemis appends no-local to the selector with a bare AND.
  let selector = noLocal && origin === undefined && /\bOR\b/i.test(given ?? '') ? `(${given})` : given;
  if (noLocal && origin !== undefined) {
    const foreign = `${ORIGIN_HEADER} IS NULL OR ${ORIGIN_HEADER} <> '${origin.replaceAll(`'`, `''`)}'`;
    selector = given === undefined ? foreign : `(${given}) AND (${foreign})`;
  }
  return {
    ...(selector !== undefined && { 'jms-selector': described(SELECTOR, selector) }),
    ...(noLocal && origin === undefined && { 'no-local': described(NO_LOCAL, []) }),
  };
}

/** Brokers choose their own keys for the filters in an answer, so these go by their descriptors. */
function describeFilters(filters: Fields = {}): string {
  const find = (code: Scalar<'ulong'>) =>
    Object.values(filters).find(
      (filter): filter is Described =>
        isTagged(filter) && filter.type === 'described' && isDeepStrictEqual(filter.descriptor, code),
    );
  const selector = textOf(find(SELECTOR)?.value);
  return (selector ? `the selector "${selector}"` : 'no selector') + (find(NO_LOCAL) ? ' with noLocal' : '');
}
