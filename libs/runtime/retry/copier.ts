import { wrapError, type AmqpError } from '../../core/errors.js';
import type { OutboundProperties } from '../../core/message.js';
import type { Outbox } from '../publishing/outbox.js';
import { Outgoing } from '../publishing/outgoing.js';
import { WITHOUT_SIDE_QUEUES } from '../supervisor/explain.js';

/** Long, since each copy that is given up on during a broker alarm may become a duplicate after it. */
const COPY_TIMEOUT_MS = 60_000;
const PROBE_TIMEOUT_MS = 2_000;

/** Sends copies straight to a queue, over an outbox of their own: a full publish buffer never holds up a failure. */
export class Copier {
  constructor(readonly outbox: Outbox) {}

  /** Resolves with nothing once the copy is confirmed and routed, else with why not. */
  copy(
    queue: string,
    body: Uint8Array,
    properties: OutboundProperties,
    signal?: AbortSignal,
  ): Promise<AmqpError | undefined> {
    return new Promise((onSettled) => {
      this.outbox.send(new Outgoing('', queue, body, properties, true, true, { onSettled }), COPY_TIMEOUT_MS, signal);
    });
  }

  /**
   * Finds out now, rather than at the first failure, whether the user may write to the default exchange. The probe names
   * no queue, so the broker drops it.
   */
  async checkPermission(handlers: string): Promise<void> {
    const error = await new Promise<AmqpError | undefined>((onSettled) => {
      this.outbox.send(new Outgoing('', '', '', {}, false, true, { onSettled }), PROBE_TIMEOUT_MS);
    });
    if (error?.code !== 'ACCESS_REFUSED') return;
    const problem = `${handlers}: can't retry or park messages: ${error.replyText ?? error.message}`;
    const fix = `Grant the user write permission on the default exchange (amq.default), or ${WITHOUT_SIDE_QUEUES}`;
    throw wrapError('ACCESS_REFUSED', `${problem}. ${fix}`, error.cause);
  }
}
