const TICK_MS = 1_000;
const PING_AFTER_TICKS = 5;
const GIVE_UP_TICKS = 15;
const ASK_FOR_ALARM_TICKS = 10;

/** A link that carries less than this in `GIVE_UP_TICKS` counts as dead. That is about 140 kbit/s. */
export const BYTES_PER_ANSWER = 256 * 1024;

/** How to learn whether a silent broker is still there. One that keeps talking by itself needs none of it. */
export interface SilenceCheck {
  /** Sends something that the broker answers at once, and settles with the answer. `undefined` if it can't be sent. */
  ping?(): Promise<unknown> | undefined;
  /** What a new connection can send to get an answer without logging in. */
  readonly greeting?: Uint8Array;
  /** Whether the broker has a known reason not to answer now. */
  isExcused?(): boolean;
  /** For a protocol that doesn't announce alarms: asks on another connection. */
  hasAlarm?(): Promise<boolean>;
}

export interface WatchedSocket {
  readonly bytesRead: number;
  /** Sends `greeting` on a new socket to the same address. Rejects unless anything comes back in time. */
  greet(greeting: Uint8Array, timeoutMs: number): Promise<unknown>;
}

/**
 * Notices a dead connection in 15 s. A heartbeat that short would make the broker drop an app whose event loop is busy,
 * so this pings a silent broker instead. Time is counted in ticks: a stall of this process is one tick however long it
 * lasts, and the socket is read again before the next.
 */
export class SilenceWatch {
  readonly #timer = setInterval(() => this.#tick(), TICK_MS).unref();
  #lastBytesRead = -1;
  #silentTicks = 0;
  #pinging = false;
  #pingedThisTick = false;
  /** The largest message that the unanswered ping has to wait for, and the largest written since. */
  #largestBeforePing = 0;
  #largestSincePing = 0;

  constructor(
    private readonly socket: WatchedSocket,
    private readonly check: SilenceCheck,
    private readonly onSilence: (silentMs: number) => void,
  ) {}

  /**
   * Call it just before writing a message. A large one holds up every answer behind it, for long on a slow link, so the
   * broker gets more time. A ping ahead of it shows whether the link was dead already.
   */
  allowFor(bytes: number): void {
    if (bytes <= BYTES_PER_ANSWER || this.check.ping === undefined) return;
    if (!this.#pingedThisTick) this.#ping();
    this.#largestSincePing = Math.max(this.#largestSincePing, bytes);
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #tick(): void {
    const { bytesRead } = this.socket;
    const isSilent = bytesRead === this.#lastBytesRead && !this.check.isExcused?.();
    this.#lastBytesRead = bytesRead;
    this.#silentTicks = isSilent ? this.#silentTicks + 1 : 0;
    this.#pingedThisTick = false;
    if (this.#silentTicks >= PING_AFTER_TICKS || this.#largestSincePing > 0) this.#ping();
    if (this.#silentTicks % GIVE_UP_TICKS === PING_AFTER_TICKS && this.#largestBeforePing > 0) this.#tryNewSocket();
    if (this.#silentTicks % GIVE_UP_TICKS === ASK_FOR_ALARM_TICKS) this.#askForAlarm();

    const allowedTicks = GIVE_UP_TICKS * Math.max(1, this.#largestBeforePing / BYTES_PER_ANSWER);
    if (this.#silentTicks >= allowedTicks) this.onSilence(this.#silentTicks * TICK_MS);
  }

  #ping(): void {
    if (this.#pinging || this.check.ping === undefined) return;
    const answer = this.check.ping();
    // A broker that hasn't been asked can't be blamed.
    if (answer === undefined) return void (this.#silentTicks = 0);
    this.#pinging = this.#pingedThisTick = true;
    this.#largestBeforePing = this.#largestSincePing;
    this.#largestSincePing = 0;
    const onAnswer = (): void => {
      this.#pinging = false;
      this.#largestBeforePing = 0;
    };
    answer.then(onAnswer, onAnswer);
  }

  /** If a new socket gets no answer either, the large message doesn't explain the silence. */
  #tryNewSocket(): void {
    const { greeting } = this.check;
    if (greeting === undefined) return;
    const { bytesRead } = this.socket;
    this.socket.greet(greeting, (GIVE_UP_TICKS - PING_AFTER_TICKS) * TICK_MS).catch(() => {
      if (this.socket.bytesRead === bytesRead) this.#largestBeforePing = 0;
    });
  }

  #askForAlarm(): void {
    this.check.hasAlarm?.().then(
      (hasAlarm) => hasAlarm && (this.#silentTicks = 0),
      () => undefined,
    );
  }
}
