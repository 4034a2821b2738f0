import { isDeepStrictEqual } from 'node:util';
import { isUint8Array } from 'node:util/types';
import type { FieldTable, FieldValue } from '../../core/field-value.js';
import type { BindingSpec, ExchangeSpec } from '../../core/topology.js';
import { align, MANY, ONE, wordsOf } from '../../runtime/index.js';
import { checkEquivalent, labelOf, refused } from './refusals.js';
import { integerOf, plain } from './values.js';

/** What an exchange may go by. */
export interface Routable {
  readonly keys: readonly string[];
  readonly headers: () => FieldTable;
}

type Matcher = (message: Routable) => boolean;

export function topicMatcher(bindingKey: string): (routingKey: string) => boolean {
  const pattern = wordsOf(bindingKey).map((word) => (word === '*' ? ONE : word === '#' ? MANY : word));
  return (routingKey) => align(pattern, wordsOf(routingKey)) !== undefined;
}

const MATCH_MODES: readonly unknown[] = ['all', 'any', 'all-with-x', 'any-with-x'];

/** Integers are equal whatever their width, and so are a string and its bytes. No integer equals a float. */
function sameValue(one: FieldValue | undefined, other: FieldValue | undefined): boolean {
  const comparable = (value: unknown) =>
    typeof value === 'string' || isUint8Array(value) ? Buffer.from(value) : value;
  return integerOf(one) === integerOf(other) && isDeepStrictEqual(comparable(plain(one)), comparable(plain(other)));
}

function headersMatcher({ 'x-match': mode = 'all', ...wanted }: FieldTable): Matcher {
  if (typeof mode !== 'string' || !MATCH_MODES.includes(mode)) {
    throw refused('PRECONDITION_FAILED', `Invalid x-match field value; expected one of ${MATCH_MODES.join(', ')}`);
  }
  const names = Object.keys(wanted).filter((name) => mode.endsWith('-with-x') || !name.startsWith('x-'));
  return (message) => {
    const headers = message.headers();
    // A binding's void asks only that the header be there.
    const holds = (name: string) =>
      Object.hasOwn(headers, name) && (wanted[name] === null || sameValue(wanted[name], headers[name]));
    return mode.startsWith('all') ? names.every(holds) : names.some(holds);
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
  readonly alternate: string | undefined;
  #bindings: { readonly spec: BindingSpec; readonly matches: Matcher }[] = [];

  /** Throws `PRECONDITION_FAILED`. */
  constructor(readonly spec: ExchangeSpec) {
    if (!Object.hasOwn(MATCHERS, spec.type)) {
      throw refused('PRECONDITION_FAILED', `unknown exchange type '${spec.type}'`);
    }
    const alternate = spec.arguments['alternate-exchange'];
    if (alternate !== undefined && typeof alternate !== 'string') {
      throw refused('PRECONDITION_FAILED', `invalid arg 'alternate-exchange' for ${this.label}: expected a string`);
    }
    this.alternate = alternate;
  }

  get label(): string {
    return labelOf('exchange', this.spec.name);
  }

  checkSame({ spec: received, alternate }: Exchange): void {
    const { label, spec } = this;
    checkEquivalent(label, 'type', received.type, spec.type);
    checkEquivalent(label, 'durable', received.durable, spec.durable);
    checkEquivalent(label, 'auto_delete', received.autoDelete, spec.autoDelete);
    checkEquivalent(label, 'internal', received.internal, spec.internal);
    checkEquivalent(label, 'alternate-exchange', alternate, this.alternate);
  }

  bind(spec: BindingSpec): void {
    if (this.#bindings.some((known) => isDeepStrictEqual(known.spec, spec))) return;
    this.#bindings.push({ spec, matches: MATCHERS[this.spec.type](spec) });
  }

  /** Forgets a destination that was deleted. True if the exchange now deletes itself. */
  unbindAll(type: BindingSpec['destinationType'], name: string): boolean {
    const before = this.#bindings.length;
    this.#bindings = this.#bindings.filter(({ spec }) => spec.destinationType !== type || spec.destination !== name);
    return this.spec.autoDelete && before > 0 && this.#bindings.length === 0;
  }

  matching(message: Routable): BindingSpec[] {
    return this.#bindings.filter(({ matches }) => matches(message)).map(({ spec }) => spec);
  }
}
