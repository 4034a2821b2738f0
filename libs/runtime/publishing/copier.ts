import { AmqpError, wrapError } from '../../core/errors.js';
import type { Drafts } from '../message/copies.js';
import { WITHOUT_SIDE_QUEUES } from '../topology/explain.js';
import { PendingPublish } from './pending-publish.js';
import type { PublishBuffer } from './publish-buffer.js';

/** Long, since each copy that is given up on during a broker alarm may become a duplicate after it. */
const COPY_TIMEOUT_MS = 60_000;
const PROBE_TIMEOUT_MS = 2_000;

/** Sends copies straight to a queue, over an outbox of their own: a full publish buffer never holds up a failure. */
export class Copier {
  constructor(readonly outbox: PublishBuffer) {}

  /**
   * Sends the first draft that fits. Resolves with nothing once the copy is confirmed and routed, else with why not:
   * `INVALID_MESSAGE` if this message can't be copied at all.
   */
  async copy(queue: string, body: Uint8Array, drafts: Drafts, signal?: AbortSignal): Promise<AmqpError | undefined> {
    let error: AmqpError | undefined;
    for (const properties of drafts) {
      error = await new Promise<AmqpError | undefined>((onSettled) => {
        const copy = new PendingPublish('', queue, body, properties, true, true, { onSettled });
        this.outbox.send(copy, COPY_TIMEOUT_MS, signal);
      });
      if (error?.code !== 'INVALID_MESSAGE') break;
    }
    return error?.code === 'UNROUTABLE'
      ? new AmqpError('UNROUTABLE', `there is no queue '${queue}'`, { cause: error.cause })
      : error;
  }

  /**
   * Finds out now, rather than at the first failure, whether the user may write to the default exchange. The probe names
   * no queue, so the broker drops it.
   */
  async checkPermission(handlers: string): Promise<void> {
    const error = await new Promise<AmqpError | undefined>((onSettled) => {
      this.outbox.send(new PendingPublish('', '', '', {}, false, true, { onSettled }), PROBE_TIMEOUT_MS);
    });
    if (error?.code !== 'ACCESS_REFUSED') return;
    const problem = `${handlers}: can't retry or park messages: ${error.replyText ?? error.message}`;
    const fix = `Grant the user write permission on the default exchange (amq.default), or ${WITHOUT_SIDE_QUEUES}`;
    throw wrapError('ACCESS_REFUSED', `${problem}. ${fix}`, error.cause);
  }
}
