/** Values that make whoever reads them throw, loop or run out of memory. */
import { AmqpError } from 'nestjs-amqp-kit';

function refuse(): never {
  throw revoked();
}

function revoked(target: object = {}): object {
  const { proxy, revoke } = Proxy.revocable(target, {});
  revoke();
  return proxy;
}

function withGetters<T extends object>(target: T, ...names: string[]): T {
  for (const name of names) Object.defineProperty(target, name, { get: refuse, enumerable: true });
  return target;
}

function endless(): Error {
  return Object.defineProperty(new Error('again'), 'cause', { get: endless });
}

function circular(): Error {
  const error = new AggregateError([]);
  error.errors.push(error, new Error('inner', { cause: error }));
  return Object.assign(error, { cause: error });
}

const FIELDS = ['message', 'name', 'stack', 'code', 'cause', 'errors', 'response', 'error', 'getError', 'constructor'];

export const HOSTILE_VALUES: (() => unknown)[] = [
  () => revoked(),
  () => revoked(() => undefined),
  () => new Proxy({}, new Proxy({}, { get: () => refuse })),
  () => new Proxy(new Error('proxied'), { getPrototypeOf: refuse }),
  () => new Proxy({}, { has: () => true, get: refuse }),
  () => withGetters({}, ...FIELDS),
  ...FIELDS.map((name) => () => withGetters(new Error('partly'), name)),
  () => withGetters(new AmqpError('NACKED', 'ours'), 'retryable', 'code'),
  () => ({ getError: refuse }),
  () => ({ toJSON: () => undefined }),
  () => ({ message: 'sparse', response: { message: new Array(2 ** 32 - 1) }, errors: new Array(2 ** 32 - 1) }),
  () => ({ message: 'revoked inside', response: { message: revoked([]) }, errors: revoked([]), cause: revoked() }),
  () => Object.assign(new Error('\ud800\0', { cause: Symbol('why') }), { code: 1n, name: Symbol('name') }),
  () => Object.create(null),
  () => Symbol('thrown'),
  () => 1n,
  () => null,
  () => undefined,
  endless,
  circular,
];
