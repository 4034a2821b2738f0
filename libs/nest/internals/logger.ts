/** Nest has no one way to log fields, so this looks at which logger the app uses. An unknown one gets the text alone. */
import { Logger, type LoggerService } from '@nestjs/common';
import type { LogEntry, LogSink } from '../../runtime/index.js';

/** The members by which the loggers that take fields are known. */
interface KnownLogger extends LoggerService {
  /** `ConsoleLogger`. Only Nest 12's has `stringifyParams`. */
  options?: { json?: boolean; structuredParams?: boolean };
  getJsonLogObject?: (...args: unknown[]) => object;
  stringifyParams?: unknown;
  /** The two loggers of nestjs-pino. Only `NativeLogger` has `logSingleMessage`. */
  contextName?: string;
  logger?: { assign?: unknown } & Record<'info' | 'warn' | 'error', (fields: object, message: string) => void>;
  logSingleMessage?: unknown;
}

/** Writes to the app's logger. That may change at any time, so it is looked up for each line. */
export class NestLogSink implements LogSink {
  readonly #logger: Logger;

  constructor(private readonly context: string) {
    this.#logger = new Logger(context);
  }

  log(message: string): void {
    this.#logger.log(message);
  }

  warn(message: string): void {
    this.#logger.warn(message);
  }

  error(message: string, stack?: string): void {
    this.#write({ level: 'error', message, stack });
  }

  withFields(entry: LogEntry): void {
    const target = this.#logger.localInstance as KnownLogger | undefined;
    if (target?.options?.json && target.getJsonLogObject) this.#toJson(target, entry);
    else if (target?.contextName && target.logger?.assign) this.#toPino(target as Required<KnownLogger>, entry);
    else this.#write(entry);
  }

  #write({ level, message, stack }: Omit<LogEntry, 'fields'>, ...params: object[]): void {
    this.#logger[level](message, ...params, ...(stack === undefined ? [] : [stack]));
  }

  #toJson(target: KnownLogger, entry: LogEntry): void {
    if (target.stringifyParams && target.options?.structuredParams !== false) return this.#write(entry, entry.fields);
    // Nest 11 takes fields only in place of the text, and a log store refuses a `message` that changes its type.
    // So they are added to this one line, where Nest 12 puts them.
    const own = Object.getOwnPropertyDescriptor(target, 'getJsonLogObject');
    const build = target.getJsonLogObject?.bind(target);
    Reflect.set(target, 'getJsonLogObject', (...args: unknown[]) => ({ ...build?.(...args), params: entry.fields }));
    try {
      this.#write(entry);
    } finally {
      if (own) Reflect.defineProperty(target, 'getJsonLogObject', own);
      else Reflect.deleteProperty(target, 'getJsonLogObject');
    }
  }

  /** The stack goes where each of the two puts that of a plain line. */
  #toPino(target: Required<KnownLogger>, { level, message, fields, stack }: LogEntry): void {
    if (target.logSingleMessage) {
      // It would write the fields in place of the text.
      target.logger[level === 'log' ? 'info' : level](
        { [target.contextName]: this.context, ...fields, stack },
        message,
      );
    } else {
      const err = stack && Object.assign(new Error(message), { stack });
      this.#logger[level]({ ...fields, ...(err && { err }) }, message);
    }
  }
}
