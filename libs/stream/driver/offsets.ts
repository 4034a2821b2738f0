import { setTimeout as sleep } from 'node:timers/promises';
import { AmqpError } from '../../core/errors.js';
import type { OffsetStore } from '../../core/stream.js';
import { answeredWith, Code } from '../protocol/responses.js';
import type { Session } from '../protocol/session.js';

const READ_BACK = { looks: 20, gapMs: 25 };
/** The broker keeps a name's length in one byte. */
const MAX_NAME_BYTES = 255;

/** For the name of a producer, a consumer or a group. */
export function checkName(name: string, role: string): void {
  if (name !== '' && Buffer.byteLength(name) <= MAX_NAME_BYTES) return;
  throw new AmqpError('CONFIG_INVALID', `The name of a ${role} must have 1 to ${MAX_NAME_BYTES} bytes`);
}

/** Offsets that the broker keeps in the stream itself. */
export class BrokerOffsets implements OffsetStore {
  constructor(private readonly session: Session) {}

  async load(stream: string, consumer: string): Promise<bigint | undefined> {
    checkName(consumer, 'consumer');
    const action = `read the offset of '${consumer}' on stream '${stream}'`;
    try {
      return await this.session.calls.make('queryOffset', { consumer, stream }, action);
    } catch (error) {
      if (answeredWith(error, Code.noOffset)) return undefined;
      throw error;
    }
  }

  /** Storing has no response, not even for a failure, so the offset is read back. A later save may have overtaken it. */
  async save(stream: string, consumer: string, offset: bigint): Promise<void> {
    checkName(consumer, 'consumer');
    this.session.notify('storeOffset', { consumer, stream, offset });
    for (let look = 0; look < READ_BACK.looks; look++) {
      if (((await this.load(stream, consumer)) ?? -1n) >= offset) return;
      await sleep(READ_BACK.gapMs);
    }
    throw new AmqpError('TIMEOUT', `The broker did not store offset ${offset} of '${consumer}' on stream '${stream}'`);
  }
}
