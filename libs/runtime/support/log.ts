import { propertyOf } from '../../core/errors.js';
import { inCleanContext } from './async-context.js';

/** What a line is about, for a logger that takes fields. */
export interface LogFields {
  readonly [name: string]: string | number | LogFields | undefined;
}

export interface LogEntry {
  readonly level: 'log' | 'warn' | 'error';
  readonly message: string;
  readonly fields: LogFields;
  readonly stack?: string | undefined;
}

/** Nest's `Logger` fits. */
export interface LogSink {
  log(message: string): void;
  warn(message: string): void;
  error(message: string, stack?: string): void;
  /** Takes the lines that have fields, in place of the other methods. */
  withFields?(entry: LogEntry): void;
}

const WINDOW_MS = 10_000;
const LINES_PER_WINDOW = 10;
const MAX_LINE_LENGTH = 2_000;
const MAX_FIELD_LENGTH = 500;

// eslint-disable-next-line no-control-regex
const CONTROLS = /[\u0000-\u001f\u007f-\u009f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

/** Escapes what would let a message's text forge a log line or steer a terminal. */
export function printable(text: string): string {
  return text.replace(CONTROLS, (char) =>
    char === '\n' ? '\\n' : `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

function cut(text: string, maxLength: number): string {
  return printable(text.length > maxLength ? `${text.slice(0, maxLength)}…` : text);
}

function line(text: string): string {
  return cut(text, MAX_LINE_LENGTH);
}

/** Without the unset ones, and with each text cut short and escaped. */
function bounded(fields: LogFields): LogFields {
  const result: Record<string, LogFields[string]> = {};
  for (const [name, value] of Object.entries(fields)) {
    if (typeof value === 'string') result[name] = cut(value, MAX_FIELD_LENGTH);
    else if (value !== undefined) result[name] = typeof value === 'object' ? bounded(value) : value;
  }
  return result;
}

/** Only the frames: the lines above them repeat the error's message, which may hold anything. */
function framesOf(error: unknown): string | undefined {
  const stack = propertyOf(error, 'stack');
  if (typeof stack !== 'string') return undefined;
  const frames = stack.split('\n').filter((frame) => frame.startsWith('    at '));
  return frames.map(line).join('\n') || undefined;
}

/** Writes at most a few lines on each topic in each window, and then says how many it left out. */
export class Log {
  readonly #counts = new Map<string, number>();
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(private readonly sink: LogSink) {}

  info(topic: string, message: string, fields?: LogFields): void {
    if (this.#admits(topic)) this.#write('log', line(message), fields);
  }

  warn(topic: string, message: string, fields?: LogFields): void {
    if (this.#admits(topic)) this.#write('warn', line(message), fields);
  }

  error(topic: string, message: string, error?: unknown, fields?: LogFields): void {
    if (this.#admits(topic)) this.#write('error', line(message), fields, framesOf(error));
  }

  close(): void {
    this.#closed = true;
    this.#endWindow();
  }

  #write(level: LogEntry['level'], message: string, fields: LogFields | undefined, stack?: string): void {
    if (fields && this.sink.withFields) this.sink.withFields({ level, message, fields: bounded(fields), stack });
    else if (stack === undefined) this.sink[level](message);
    else this.sink.error(message, stack);
  }

  #admits(topic: string): boolean {
    const count = (this.#counts.get(topic) ?? 0) + 1;
    this.#counts.set(topic, count);
    if (!this.#closed) this.#timer ??= inCleanContext(() => setTimeout(() => this.#endWindow(), WINDOW_MS).unref());
    return count <= LINES_PER_WINDOW;
  }

  #endWindow(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const [topic, count] of this.#counts) {
      if (count > LINES_PER_WINDOW) this.sink.warn(line(`Left out ${count - LINES_PER_WINDOW} more lines on ${topic}`));
    }
    this.#counts.clear();
  }
}
