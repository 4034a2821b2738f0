/** The composite types of parts 2, 3 and 5: each one's descriptor, and its fields in wire order. */
import type { Value } from './types.js';

/** `!` marks a mandatory field. A `role` is true for a receiver. */
// prettier-ignore
export const COMPOSITES = {
  open: [0x10, { containerId: 'string!', hostname: 'string', maxFrameSize: 'uint', channelMax: 'ushort', idleTimeOut: 'uint',
    outgoingLocales: 'symbols', incomingLocales: 'symbols', offeredCapabilities: 'symbols', desiredCapabilities: 'symbols',
    properties: 'fields' }],
  begin: [0x11, { remoteChannel: 'ushort', nextOutgoingId: 'uint!', incomingWindow: 'uint!', outgoingWindow: 'uint!',
    handleMax: 'uint', offeredCapabilities: 'symbols', desiredCapabilities: 'symbols', properties: 'fields' }],
  attach: [0x12, { name: 'string!', handle: 'uint!', role: 'boolean!', sndSettleMode: 'ubyte', rcvSettleMode: 'ubyte',
    source: 'source', target: 'target', unsettled: 'any', incompleteUnsettled: 'boolean', initialDeliveryCount: 'uint',
    maxMessageSize: 'ulong', offeredCapabilities: 'symbols', desiredCapabilities: 'symbols', properties: 'fields' }],
  flow: [0x13, { nextIncomingId: 'uint', incomingWindow: 'uint!', nextOutgoingId: 'uint!', outgoingWindow: 'uint!',
    handle: 'uint', deliveryCount: 'uint', linkCredit: 'uint', available: 'uint', drain: 'boolean', echo: 'boolean',
    properties: 'fields' }],
  transfer: [0x14, { handle: 'uint!', deliveryId: 'uint', deliveryTag: 'binary', messageFormat: 'uint', settled: 'boolean',
    more: 'boolean', rcvSettleMode: 'ubyte', state: 'state', resume: 'boolean', aborted: 'boolean', batchable: 'boolean' }],
  disposition: [0x15, { role: 'boolean!', first: 'uint!', last: 'uint', settled: 'boolean', state: 'state',
    batchable: 'boolean' }],
  detach: [0x16, { handle: 'uint!', closed: 'boolean', error: 'error' }],
  end: [0x17, { error: 'error' }],
  close: [0x18, { error: 'error' }],
  error: [0x1d, { condition: 'symbol!', description: 'string', info: 'fields' }],

  received: [0x23, { sectionNumber: 'uint!', sectionOffset: 'ulong!' }],
  accepted: [0x24, {}],
  rejected: [0x25, { error: 'error' }],
  released: [0x26, {}],
  modified: [0x27, { deliveryFailed: 'boolean', undeliverableHere: 'boolean', messageAnnotations: 'fields' }],
  source: [0x28, { address: 'string', durable: 'uint', expiryPolicy: 'symbol', timeout: 'uint', dynamic: 'boolean',
    dynamicNodeProperties: 'fields', distributionMode: 'symbol', filter: 'fields', defaultOutcome: 'state',
    outcomes: 'symbols', capabilities: 'symbols' }],
  target: [0x29, { address: 'string', durable: 'uint', expiryPolicy: 'symbol', timeout: 'uint', dynamic: 'boolean',
    dynamicNodeProperties: 'fields', capabilities: 'symbols' }],

  'sasl-mechanisms': [0x40, { mechanisms: 'symbols!' }],
  'sasl-init': [0x41, { mechanism: 'symbol!', initialResponse: 'binary', hostname: 'string' }],
  'sasl-challenge': [0x42, { challenge: 'binary!' }],
  'sasl-response': [0x43, { response: 'binary!' }],
  'sasl-outcome': [0x44, { code: 'ubyte!', additionalData: 'binary' }],

  header: [0x70, { durable: 'boolean', priority: 'ubyte', ttl: 'uint', firstAcquirer: 'boolean', deliveryCount: 'uint' }],
  properties: [0x73, { messageId: 'any', userId: 'binary', to: 'string', subject: 'string', replyTo: 'string',
    correlationId: 'any', contentType: 'symbol', contentEncoding: 'symbol', absoluteExpiryTime: 'timestamp',
    creationTime: 'timestamp', groupId: 'string', groupSequence: 'uint', replyToGroupId: 'string' }],
} as const;

/** The sections of a message, section 3.2, in their order. */
export const Section = {
  header: 0x70,
  deliveryAnnotations: 0x71,
  messageAnnotations: 0x72,
  properties: 0x73,
  applicationProperties: 0x74,
  data: 0x75,
  sequence: 0x76,
  value: 0x77,
  footer: 0x78,
} as const;

export const STATES = ['received', 'accepted', 'rejected', 'released', 'modified'] as const;

/** A map whose keys are symbols. */
export type Fields = Record<string, Value>;

interface FieldTypes {
  boolean: boolean;
  ubyte: number;
  ushort: number;
  uint: number;
  ulong: number | bigint;
  timestamp: number | bigint;
  string: string;
  symbol: string;
  symbols: readonly string[];
  binary: Uint8Array;
  fields: Fields;
  any: Value;
  error: Composite<'error'>;
  source: Composite<'source'>;
  target: Composite<'target'>;
  state: DeliveryState;
}

export type FieldType = keyof FieldTypes;
export type Kind = keyof typeof COMPOSITES;

type Layout<K extends Kind> = (typeof COMPOSITES)[K][1];
type TypeOf<F> = FieldTypes[(F extends `${infer T}!` ? T : F) & FieldType];

export type FieldsOf<K extends Kind> = {
  readonly [F in keyof Layout<K> as Layout<K>[F] extends `${string}!` ? F : never]: TypeOf<Layout<K>[F]>;
} & {
  readonly [F in keyof Layout<K> as Layout<K>[F] extends `${string}!` ? never : F]?: TypeOf<Layout<K>[F]>;
};

export type Composite<K extends Kind = Kind> = K extends Kind ? { readonly kind: K } & FieldsOf<K> : never;

export type DeliveryState = Composite<(typeof STATES)[number]>;
