import { isDeepStrictEqual } from 'node:util';
import { isUint8Array } from 'node:util/types';
import type { FieldTable, FieldValue } from '../../core/field-value.js';
import type { BindingSpec, ExchangeSpec } from '../../core/topology.js';
import { align, MANY, ONE, wordsOf } from '../../runtime/index.js';
import { checkEquivalent, labelOf, brokerError } from './errors.js';
import { integerOf, withoutWireType } from './field-values.js';

/** The parts of a message that an exchange routes by. */
export interface RoutingInput {
  readonly keys: readonly string[];
  readonly headers: () => FieldTable;
}

type Matcher = (message: RoutingInput) => boolean;

export function topicMatcher(bindingKey: string): (routingKey: string) => boolean {
  const pattern = wordsOf(bindingKey).map((word) => (word === '*' ? ONE : word === '#' ? MANY : word));
  return (routingKey) => align(pattern, wordsOf(routingKey)) !== undefined;
}

const MATCH_MODES: readonly unknown[] = ['all', 'any', 'all-with-x', 'any-with-x'];

/** Integers compare by value, whatever their width. A string equals its bytes. An integer never equals a float. */
function sameValue(one: FieldValue | undefined, other: FieldValue | undefined): boolean {
  const comparable = (value: unknown) =>
    typeof value === 'string' || isUint8Array(value) ? Buffer.from(value) : value;
  return (
    integerOf(one) === integerOf(other) &&
    isDeepStrictEqual(comparable(withoutWireType(one)), comparable(withoutWireType(other)))
  );
}

function headersMatcher({ 'x-match': mode = 'all', ...expected }: FieldTable): Matcher {
  if (typeof mode !== 'string' || !MATCH_MODES.includes(mode)) {
    throw brokerError('PRECONDITION_FAILED', `Invalid x-match field value; expected one of ${MATCH_MODES.join(', ')}`);
  }
  const names = Object.keys(expected).filter((name) => mode.endsWith('-with-x') || !name.startsWith('x-'));
  return (message) => {
    const headers = message.headers();
    // A void (`null`) value in the binding only requires that the header is present.
    const headerMatches = (name: string) =>
      Object.hasOwn(headers, name) && (expected[name] === null || sameValue(expected[name], headers[name]));
    return mode.startsWith('all') ? names.every(headerMatches) : names.some(headerMatches);
  };
}

const MATCHERS: Readonly<Record<string, (binding: BindingSpec) => Matcher>> = {
  fanout: () => () => true,
  headers: (binding) => headersMatcher(binding.arguments),
  direct({ routingKey }) {
    return ({ keys }) => keys.includes(routingKey);
  },
  topic({ routingKey }) {
    const matches = topicMatcher(routingKey);
    return ({ keys }) => keys.some(matches);
  },
};

export class Exchange {
  readonly alternateExchange: string | undefined;
  #bindings: { readonly spec: BindingSpec; readonly matches: Matcher }[] = [];

  /** Throws `PRECONDITION_FAILED`. */
  constructor(readonly spec: ExchangeSpec) {
    if (!Object.hasOwn(MATCHERS, spec.type)) {
      throw brokerError('PRECONDITION_FAILED', `unknown exchange type '${spec.type}'`);
    }
    const alternateExchange = spec.arguments['alternate-exchange'];
    if (alternateExchange !== undefined && typeof alternateExchange !== 'string') {
      throw brokerError('PRECONDITION_FAILED', `invalid arg 'alternate-exchange' for ${this.label}: expected a string`);
    }
    this.alternateExchange = alternateExchange;
  }

  get label(): string {
    return labelOf('exchange', this.spec.name);
  }

  checkEquivalentTo({ spec: received, alternateExchange }: Exchange): void {
    const { label, spec } = this;
    checkEquivalent(label, 'type', received.type, spec.type);
    checkEquivalent(label, 'durable', received.durable, spec.durable);
    checkEquivalent(label, 'auto_delete', received.autoDelete, spec.autoDelete);
    checkEquivalent(label, 'internal', received.internal, spec.internal);
    checkEquivalent(label, 'alternate-exchange', alternateExchange, this.alternateExchange);
  }

  bind(spec: BindingSpec): void {
    if (this.#bindings.some((existing) => isDeepStrictEqual(existing.spec, spec))) return;
    this.#bindings.push({ spec, matches: MATCHERS[this.spec.type](spec) });
  }

  /** Removes the bindings to a deleted queue or exchange. Returns true if this exchange must now be auto-deleted. */
  unbindDestination(type: BindingSpec['destinationType'], name: string): boolean {
    const countBefore = this.#bindings.length;
    this.#bindings = this.#bindings.filter(({ spec }) => spec.destinationType !== type || spec.destination !== name);
    return this.spec.autoDelete && countBefore > 0 && this.#bindings.length === 0;
  }

  matchingBindings(message: RoutingInput): BindingSpec[] {
    return this.#bindings.filter(({ matches }) => matches(message)).map(({ spec }) => spec);
  }
}
