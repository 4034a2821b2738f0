import { hasCode } from '../../core/errors.js';
import type { ProtocolChannel } from '../protocol/channel.js';
import type { Session } from '../protocol/session.js';
import { throwRootCause } from './resource.js';

const MAX_CHANNELS = 4;

interface Job {
  work(channel: ProtocolChannel): Promise<unknown>;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/**
 * Runs calls that the broker may refuse. A refusal closes the channel, so each call has one to itself while it runs.
 * One channel is kept between bursts.
 */
export class SpareChannels {
  readonly #session: Session;
  readonly #waiting: Job[] = [];
  #workers = 0;
  #idle: ProtocolChannel | undefined;

  constructor(session: Session) {
    this.#session = session;
  }

  run<T>(work: (channel: ProtocolChannel) => Promise<T>): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      this.#waiting.push({ work, resolve, reject });
      if (this.#workers < MAX_CHANNELS) void this.#work();
    }).catch(throwRootCause);
  }

  async #work(): Promise<void> {
    this.#workers++;
    let channel = this.#takeIdle();
    while (this.#waiting.length > 0) {
      if (channel?.open) {
        await this.#runNext(channel);
        continue;
      }
      try {
        channel = await this.#session.openChannel();
      } catch (error) {
        // Short of channel numbers, the other workers carry on.
        if (hasCode(error, 'RESOURCE_LOCKED') && this.#workers > 1) break;
        this.#failWaiting(error);
      }
    }
    this.#workers--;
    if (this.#idle?.open) void channel?.close();
    else this.#idle = channel;
  }

  #takeIdle(): ProtocolChannel | undefined {
    const channel = this.#idle;
    this.#idle = undefined;
    return channel;
  }

  async #runNext(channel: ProtocolChannel): Promise<void> {
    const job = this.#waiting.shift();
    try {
      job?.resolve(await job.work(channel));
    } catch (error) {
      job?.reject(error);
      // A broker that doesn't answer would make each of the others wait out a deadline of its own.
      if (hasCode(error, 'TIMEOUT')) this.#failWaiting(error);
    }
  }

  #failWaiting(error: unknown): void {
    for (const job of this.#waiting.splice(0)) job.reject(error);
  }
}
