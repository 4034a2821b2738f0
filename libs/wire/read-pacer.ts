/** With a prefetch this wide, the broker has room to go on sending while we don't read. */
export const WIDE_WINDOW = 256;

const NAP_MS = 1;
/** A nap is worth it from this many messages on; a turn that brings `PLENTY` needs none. */
const WORTHWHILE = 8;
const PLENTY = 64;
const PLENTY_BYTES = 64 * 1024;
/** When nap after nap gathers little, the peer is waiting for us. The gaps between naps then grow, up to this. */
const MAX_ABSTAIN_MS = 250;

export interface Pausable {
  pause(): unknown;
  resume(): unknown;
}

/**
 * A broker that works through a backlog writes each message by itself, and waking up for each, to read and to ack, costs
 * more than all else. So while messages come thick and fast, the socket is read once a millisecond.
 */
export class ReadPacer {
  /** In this turn of the event loop: messages for a wide window, and all bytes. */
  messages = 0;
  bytes = 0;

  readonly #socket: Pausable;
  #recent = 0;
  #recentSince = 0;
  #napped = false;
  #abstainMs = 0;
  #abstainUntil = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(socket: Pausable) {
    this.#socket = socket;
  }

  endTurn(): void {
    const { messages, bytes } = this;
    this.messages = this.bytes = 0;
    if (messages === 0) return;
    const now = performance.now();
    if (this.#napped) {
      const wasted = messages < WORTHWHILE;
      this.#abstainUntil = now + (wasted ? this.#abstainMs : 0);
      this.#abstainMs = wasted ? Math.min(MAX_ABSTAIN_MS, 2 * this.#abstainMs + 1) : 0;
    }
    if (now - this.#recentSince > NAP_MS) {
      this.#recentSince = now;
      this.#recent = 0;
    }
    this.#recent += messages;
    this.#napped = this.#recent >= WORTHWHILE && messages < PLENTY && bytes < PLENTY_BYTES && now >= this.#abstainUntil;
    if (!this.#napped) return;
    this.#socket.pause();
    this.#timer = this.#timer?.refresh() ?? setTimeout(() => this.#socket.resume(), NAP_MS);
  }

  stop(): void {
    clearTimeout(this.#timer);
  }
}
