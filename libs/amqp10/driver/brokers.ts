/** What is known of the brokers that the generic dialect meets. */
import { ACTIVEMQ_CLASSIC, type Conventions, JMS, STANDARD } from '../codec/conventions.js';
import { textOf } from '../codec/types.js';
import type { Connection } from '../protocol/connection.js';

export interface Broker {
  /** `other` gets only what the specification gives. */
  readonly kind: 'artemis' | 'classic' | 'other';
  /** Its name in OpenTelemetry's `messaging.system`. */
  readonly system: string;
  readonly conventions: Conventions;
  /** What an address starts with, where that and not a capability tells a queue from a topic. */
  readonly prefixes: Readonly<Record<NodeType, string>>;
  readonly sharesSubscriptions: boolean;
  /** Whether it claims to hold a message back until its `x-opt-delivery-time`. */
  readonly schedules: boolean;
}

export type NodeType = 'queue' | 'topic';

/** Service Bus names no product. These are its domains in the public, US government and Chinese clouds. */
const SERVICE_BUS = /\.servicebus\.(windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)$/i;

export function brokerOf(
  { remoteProperties, remoteCapabilities }: Pick<Connection, 'remoteProperties' | 'remoteCapabilities'>,
  host: string,
): Broker {
  const product = textOf(remoteProperties.product)?.toLowerCase();
  const kind = product?.endsWith('artemis') ? 'artemis' : product === 'activemq' ? 'classic' : 'other';
  const prefixOf = (type: NodeType) => (kind === 'classic' && textOf(remoteProperties[`${type}-prefix`])) || '';
  return {
    kind,
    system: kind !== 'other' ? 'activemq' : SERVICE_BUS.test(host) ? 'servicebus' : systemOf(product),
    conventions: { artemis: JMS, classic: ACTIVEMQ_CLASSIC, other: STANDARD }[kind],
    prefixes: { queue: prefixOf('queue'), topic: prefixOf('topic') },
    sharesSubscriptions: remoteCapabilities.includes('SHARED-SUBS'),
    schedules: remoteCapabilities.includes('DELAYED_DELIVERY'),
  };
}

/** It becomes a metric's label, so it is kept short and plain. */
function systemOf(product = ''): string {
  return product.replace(/[^a-z\d]+/g, '_').slice(0, 64) || 'amqp';
}
