import { propertyOf } from '../../core/errors.js';
import { inCleanContext } from './async-context.js';

/** Nest's `Logger` fits. */
export interface LogSink {
  log(message: string): void;
  warn(message: string): void;
  error(message: string, stack?: string): void;
}

const WINDOW_MS = 10_000;
const LINES_PER_WINDOW = 10;
const MAX_LINE_LENGTH = 2_000;

// eslint-disable-next-line no-control-regex
const CONTROLS = /[\u0000-\u001f\u007f-\u009f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

/** Escapes what would let a message's text forge a log line or steer a terminal. */
export function printable(text: string): string {
  return text.replace(CONTROLS, (char) =>
    char === '\n' ? '\\n' : `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

function line(text: string): string {
  return printable(text.length > MAX_LINE_LENGTH ? `${text.slice(0, MAX_LINE_LENGTH)}…` : text);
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

  info(topic: string, message: string): void {
    if (this.#admits(topic)) this.sink.log(line(message));
  }

  warn(topic: string, message: string): void {
    if (this.#admits(topic)) this.sink.warn(line(message));
  }

  error(topic: string, message: string, error?: unknown): void {
    if (!this.#admits(topic)) return;
    const frames = framesOf(error);
    if (frames === undefined) this.sink.error(line(message));
    else this.sink.error(line(message), frames);
  }

  close(): void {
    this.#closed = true;
    this.#endWindow();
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
