import type { Method } from '../codec/method-table.js';
import { encodeMethod } from '../codec/methods.js';

/**
 * The protocol has no ping, so this sends `basic.qos` on a channel that does nothing else. Unlike other calls, a ping has
 * no deadline, since the broker answers nothing during an alarm.
 */
export class Pinger {
  #isOpen = false;
  #onAnswer: (() => void) | undefined;

  constructor(
    readonly channel: number,
    private readonly write: (frame: Uint8Array) => void,
  ) {}

  /** One at a time. Resolves with the answer, or never if the connection ends first. */
  ping(): Promise<void> {
    this.write(encodeMethod(this.channel, this.#isOpen ? 'basic.qos' : 'channel.open', {}));
    this.#isOpen = true;
    return new Promise((resolve) => (this.#onAnswer = resolve));
  }

  onMethod({ name }: Method): void {
    if (name === 'channel.close') {
      this.write(encodeMethod(this.channel, 'channel.close-ok', {}));
      this.#isOpen = false;
    }
    this.#onAnswer?.();
  }
}
