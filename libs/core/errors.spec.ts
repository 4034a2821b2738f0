import { inspect } from 'node:util';
import { AmqpError, asAmqpError, messageOf, NonRetryableError, wrapError } from './errors.js';

/** The module as a second copy of the package would have it. */
async function secondCopy() {
  jest.resetModules();
  const copy = await import('./errors.js');
  expect(copy.AmqpError).not.toBe(AmqpError);
  return copy;
}

describe('AmqpError', () => {
  it('is an Error with its name, code and message', () => {
    const error = new AmqpError('NOT_FOUND', 'no such queue');

    expect(error).toBeInstanceOf(Error);
    expect(error.code).toBe('NOT_FOUND');
    expect(String(error)).toBe('AmqpError: no such queue');
    expect(inspect(error)).toMatch(/^AmqpError: no such queue\n/);
  });

  it.each([
    ['NOT_SENT', true],
    ['OUTCOME_UNKNOWN', true],
    ['BUFFER_FULL', true],
    ['NACKED', true],
    ['CONNECTION_LOST', true],
    ['UNROUTABLE', false],
    ['INVALID_MESSAGE', false],
    ['AUTH_FAILED', false],
    ['TOPOLOGY_MISMATCH', false],
  ] as const)('with %s has retryable %s, unless told otherwise', (code, retryable) => {
    expect(new AmqpError(code, '').retryable).toBe(retryable);
    expect(new AmqpError(code, '', { retryable: !retryable }).retryable).toBe(!retryable);
  });

  it('carries the details that it was given, falsy ones too', () => {
    const details = { cause: new Error('why'), replyCode: 0, replyText: '', remote: null };

    expect(new AmqpError('RPC_REMOTE', '', details)).toMatchObject(details);
  });

  it('has no keys for details that it was not given', () => {
    const error = new AmqpError('CLOSED', '', { cause: undefined, replyCode: undefined });

    expect(Object.keys(error)).toEqual(['code', 'retryable']);
    expect('cause' in error).toBe(false);
  });
});

describe('instanceof', () => {
  it('holds across two copies of the package', async () => {
    const copy = await secondCopy();

    expect(new copy.AmqpError('CLOSED', '') instanceof AmqpError).toBe(true);
    expect(new copy.NonRetryableError() instanceof NonRetryableError).toBe(true);
  });

  it('tells the two classes apart', () => {
    expect(new NonRetryableError() instanceof AmqpError).toBe(false);
    expect(new AmqpError('CLOSED', '') instanceof NonRetryableError).toBe(false);
  });

  it.each([null, undefined, 'AmqpError', 1, new Error(), { name: 'AmqpError', code: 'CLOSED' }])(
    'is false for %p',
    (value: unknown) => expect(value instanceof AmqpError).toBe(false),
  );

  it("stays exact for a user's subclasses", () => {
    class UnknownTruck extends NonRetryableError {}
    class UnknownDriver extends NonRetryableError {}

    expect(new UnknownTruck() instanceof NonRetryableError).toBe(true);
    expect(new UnknownTruck() instanceof UnknownTruck).toBe(true);
    expect(new UnknownTruck() instanceof UnknownDriver).toBe(false);
    expect(new NonRetryableError() instanceof UnknownTruck).toBe(false);
  });
});

describe('wrapError', () => {
  const cause = new AmqpError('CONNECT_FAILED', 'refused', { replyCode: 530, replyText: 'no', retryable: false });

  it("keeps the cause and the broker's reply within reach", () => {
    const error = wrapError('NOT_SENT', 'could not publish', cause);

    expect(error).toMatchObject({ code: 'NOT_SENT', message: 'could not publish', replyCode: 530, replyText: 'no' });
    expect(error.cause).toBe(cause);
  });

  it("keeps the cause's retryable only under the same code", () => {
    expect(wrapError('CONNECT_FAILED', '', cause).retryable).toBe(false);
    expect(wrapError('NOT_SENT', '', cause).retryable).toBe(true);
  });

  it('takes no reply from a foreign cause', () => {
    const foreign = Object.assign(new Error(), { replyCode: 404 });
    const error = wrapError('NOT_SENT', '', foreign);

    expect(error.cause).toBe(foreign);
    expect(error.replyCode).toBeUndefined();
  });
});

describe('asAmqpError', () => {
  it('leaves an AmqpError as it is', () => {
    const error = new AmqpError('NACKED', '');

    expect(asAmqpError(error, 'CLOSED')).toBe(error);
  });

  it('wraps anything else', () => {
    expect(asAmqpError('boom', 'CLOSED')).toMatchObject({ code: 'CLOSED', message: 'boom', cause: 'boom' });
  });
});

describe('messageOf', () => {
  const circular: Record<string, unknown> = {};
  circular.self = circular;
  const hostile = {
    get message() {
      throw new Error('no');
    },
  };

  it.each([
    ['an error', new Error('boom'), 'boom'],
    ['an error without a message', new RangeError(), 'RangeError'],
    ['a string', 'boom', 'boom'],
    ['null', null, 'null'],
    ['undefined', undefined, 'undefined'],
    ['a symbol', Symbol('boom'), 'Symbol(boom)'],
    ['an object with a message', { message: 'boom' }, 'boom'],
    ['another object', { status: 500 }, '{"status":500}'],
    ['an object without a prototype', Object.create(null), '{}'],
    ['a circular object', circular, 'an error that cannot be printed'],
    ['an object whose message throws', hostile, 'an error that cannot be printed'],
  ])('describes %s', (_, thrown, text) => {
    expect(messageOf(thrown)).toBe(text);
  });
});
