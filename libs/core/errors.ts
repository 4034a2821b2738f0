/** Every error code, and whether the same call can succeed later with nothing changed. */
const RETRYABLE = {
  UNROUTABLE: false,
  NACKED: true,
  NOT_FOUND: false,
  ACCESS_REFUSED: false,
  INVALID_MESSAGE: false,
  BUFFER_FULL: true,
  NOT_SENT: true,
  OUTCOME_UNKNOWN: true,
  CONFIG_INVALID: false,
  AUTH_FAILED: false,
  CONNECT_FAILED: true,
  CONNECTION_LOST: true,
  PROTOCOL_ERROR: false,
  TOPOLOGY_MISMATCH: false,
  PRECONDITION_FAILED: false,
  RESOURCE_LOCKED: true,
  TIMEOUT: true,
  UNSUPPORTED: false,
  CLOSED: true,
  RPC_TIMEOUT: true,
  RPC_REMOTE: false,
} as const;

/** What went wrong. A code never changes its meaning, so match on it and not on the message. */
export type AmqpErrorCode = keyof typeof RETRYABLE;

export interface AmqpErrorDetails {
  cause?: unknown;
  /** Overrides the code's usual answer. */
  retryable?: boolean;
  replyCode?: number;
  replyText?: string;
  remote?: unknown;
}

// The CommonJS and ESM builds can both be loaded in one process, so `instanceof` goes by a shared brand.
const AMQP_ERROR = Symbol.for('nestjs-amqp-kit.AmqpError');
const NON_RETRYABLE_ERROR = Symbol.for('nestjs-amqp-kit.NonRetryableError');

const MAX_MESSAGE_LENGTH = 100_000;
const RETRY_AFTER_ERROR = Symbol.for('nestjs-amqp-kit.RetryAfterError');

function brand(base: { prototype: Error }, name: string, mark: symbol): void {
  Object.defineProperty(base.prototype, 'name', { value: name, writable: true, configurable: true });
  Object.defineProperty(base.prototype, mark, { value: true });
  Object.defineProperty(base, Symbol.hasInstance, {
    value(this: unknown, value: unknown): boolean {
      if (this === base) return propertyOf(value, mark) === true;
      return orElse(() => Function.prototype[Symbol.hasInstance].call(this, value), false);
    },
  });
}

/** Every failure that this package reports. Branch on `code`; the message is for people. */
export class AmqpError extends Error {
  /** What went wrong. */
  readonly code: AmqpErrorCode;
  /** Whether the same call can succeed later with nothing changed. */
  readonly retryable: boolean;
  /** The broker's reply code, where the broker gave one. */
  declare readonly replyCode?: number;
  /** The broker's own words, where the broker gave any. */
  declare readonly replyText?: string;
  /** With `RPC_REMOTE`: what the server's handler threw. */
  declare readonly remote?: unknown;

  constructor(code: AmqpErrorCode, message: string, details: AmqpErrorDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.code = code;
    this.retryable = details.retryable ?? RETRYABLE[code];
    if (details.replyCode !== undefined) this.replyCode = details.replyCode;
    if (details.replyText !== undefined) this.replyText = details.replyText;
    if (details.remote !== undefined) this.remote = details.remote;
  }
}
brand(AmqpError, 'AmqpError', AMQP_ERROR);

/** Throw it from a handler to park the message at once, with no retries. */
export class NonRetryableError extends Error {}
brand(NonRetryableError, 'NonRetryableError', NON_RETRYABLE_ERROR);

/** Throw it from a handler to have the message back no sooner than `delayMs`, as after an HTTP 429 or 503. */
export class RetryAfterError extends Error {
  readonly delayMs: number;
  /** Whether the whole subscription waits too. The message then keeps its attempt. */
  readonly pause: boolean;

  /** Throws a `RangeError` if `delayMs` is no finite number. A negative one means now. */
  constructor(delayMs: number, options: { cause?: unknown; pause?: boolean } = {}) {
    const { cause, pause = false } = options;
    if (!Number.isFinite(delayMs))
      throw new RangeError(`RetryAfterError needs a delay in milliseconds, not ${String(delayMs)}`, { cause });
    const wholeMs = Math.max(0, Math.ceil(delayMs));
    super(`Retry after ${wholeMs} ms`, cause === undefined ? undefined : { cause });
    this.delayMs = wholeMs;
    this.pause = pause;
  }
}
brand(RetryAfterError, 'RetryAfterError', RETRY_AFTER_ERROR);

export function invalidConfig(problem: string): AmqpError {
  return new AmqpError('CONFIG_INVALID', problem);
}

export function unsupported(problem: string): AmqpError {
  return new AmqpError('UNSUPPORTED', problem);
}

/** A new error on top of `cause` that keeps the broker's reply within reach. */
export function wrapError(code: AmqpErrorCode, message: string, cause: unknown): AmqpError {
  if (!(cause instanceof AmqpError)) return new AmqpError(code, message, { cause });
  const { replyCode, replyText } = cause;
  const retryable = cause.code === code ? cause.retryable : undefined;
  return new AmqpError(code, message, { cause, replyCode, replyText, retryable });
}

/** `error` itself if it is an `AmqpError`, else one with `code` around it. */
export function asAmqpError(error: unknown, code: AmqpErrorCode): AmqpError {
  return error instanceof AmqpError ? error : new AmqpError(code, messageOf(error), { cause: error });
}

export function hasCode(error: unknown, ...codes: AmqpErrorCode[]): error is AmqpError {
  return error instanceof AmqpError && codes.includes(error.code);
}

/** For `catch`: turns one error code into a value. */
export function onCode<T>(code: AmqpErrorCode, value: T): (error: unknown) => T {
  return (error) => {
    if (hasCode(error, code)) return value;
    throw error;
  };
}

/** The text of anything that can be thrown. Never throws itself. */
export function messageOf(error: unknown): string {
  return orElse(() => textOf(error).slice(0, MAX_MESSAGE_LENGTH), 'an error that cannot be printed');
}

function textOf(error: unknown): string {
  if (typeof error !== 'object' || error === null) return String(error);
  const { message } = error as Partial<Error>;
  return typeof message === 'string' ? message || String((error as Error).name) : JSON.stringify(error);
}

/** A property of anything that can be thrown. `undefined` if a getter or a Proxy throws. */
export function propertyOf(error: unknown, name: PropertyKey): unknown {
  return orElse(() => (error as Record<PropertyKey, unknown> | null | undefined)?.[name], undefined);
}

/** What `read` returns, or `fallback` if it throws. */
export function orElse<T>(read: () => T, fallback: T): T {
  try {
    return read();
  } catch {
    return fallback;
  }
}
