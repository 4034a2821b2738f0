import { AmqpError, asAmqpError, hasCode, wrapError } from '../../core/errors.js';
import { withoutDeduplication, type CopyProperties } from '../message/copies.js';
import type { Address } from '../message/outgoing-message.js';
import type { QueueDeclaration } from '../plan/plan.js';
import { DEFAULT_EXCHANGE, WITHOUT_SIDE_QUEUES } from '../topology/explain.js';
import { PendingPublish } from './pending-publish.js';
import type { PublishBuffer } from './publish-buffer.js';

/** Long, since each copy that is given up on during a broker alarm may become a duplicate after it. */
const COPY_TIMEOUT_MS = 60_000;
const PROBE_TIMEOUT_MS = 2_000;

/** Sends copies of received messages through a buffer of their own, so that a full publish buffer never holds up a retry. */
export class Copier {
  #probing: Promise<AmqpError | undefined> | undefined;

  constructor(readonly buffer: PublishBuffer) {}

  /** Whether the broker is known to take no copy now. */
  get blocked(): boolean {
    return this.buffer.supervisor.publishing.blocked !== undefined;
  }

  /**
   * Sends the copy with the first properties that fit. Resolves with nothing once the copy is confirmed and routed, else with why not:
   * `INVALID_MESSAGE` if this message can't be copied at all.
   */
  async copy(
    queue: string,
    body: Uint8Array,
    alternatives: CopyProperties,
    signal?: AbortSignal,
  ): Promise<AmqpError | undefined> {
    const isLavinMq = this.buffer.supervisor.publishing.system === 'lavinmq';
    const properties = isLavinMq ? withoutDeduplication(alternatives) : alternatives;
    const error = await this.send({ exchange: '', routingKey: queue }, body, properties, true, signal);
    return error?.code === 'UNROUTABLE'
      ? new AmqpError('UNROUTABLE', `there is no queue '${queue}'`, { cause: error.cause })
      : error;
  }

  /**
   * As `copy`, and declares the queue if the copy finds none. Nothing is remembered, so a queue that was deleted since comes
   * back in the same way.
   */
  async copyOnDemand(queue: QueueDeclaration, body: Uint8Array, properties: () => CopyProperties, signal: AbortSignal) {
    const error = await this.copy(queue.spec.name, body, properties(), signal);
    if (error?.code !== 'UNROUTABLE') return error;
    try {
      await this.buffer.supervisor.declareQueue(queue);
    } catch (thrown) {
      return asAmqpError(thrown, 'PROTOCOL_ERROR');
    }
    return this.copy(queue.spec.name, body, properties(), signal);
  }

  /** As `copy`, to any address. */
  async send(
    { exchange, routingKey }: Address,
    body: Uint8Array,
    alternatives: CopyProperties,
    mandatory: boolean,
    signal?: AbortSignal,
  ): Promise<AmqpError | undefined> {
    let error: AmqpError | undefined;
    for (const properties of alternatives) {
      error = await new Promise<AmqpError | undefined>((done) => {
        const copy = new PendingPublish(exchange, routingKey, body, properties, mandatory, true, done);
        this.buffer.send(copy, COPY_TIMEOUT_MS, signal);
      });
      if (error?.code !== 'INVALID_MESSAGE') break;
    }
    return error;
  }

  /** Opens the sender, so that a copy can leave in the tick in which its message arrives. False if none could leave now. */
  async prepare(): Promise<boolean> {
    let answered = false;
    const { changes } = this.buffer;
    const probe = this.#probe();
    void probe.then(() => (answered = true)).then(() => changes.notify());
    await changes.until(() => answered || this.blocked);
    return !this.blocked && !hasCode(await probe, 'NOT_SENT', 'OUTCOME_UNKNOWN');
  }

  /** Finds out now, rather than at the first failure, whether the user may write to the default exchange. */
  async checkPermission(handlers: string): Promise<void> {
    const error = await this.#probe();
    if (error?.code !== 'ACCESS_REFUSED') return;
    const problem = `${handlers}: can't retry or park messages: ${error.replyText ?? error.message}`;
    const fix = `Grant the user write permission on ${DEFAULT_EXCHANGE}, or ${WITHOUT_SIDE_QUEUES}`;
    throw wrapError('ACCESS_REFUSED', `${problem}. ${fix}`, error.cause);
  }

  /** Sends a message that names no queue, so the broker drops it. Callers that overlap share one. */
  #probe(): Promise<AmqpError | undefined> {
    return (this.#probing ??= new Promise<AmqpError | undefined>((done) => {
      this.buffer.send(new PendingPublish('', '', '', {}, false, true, done), PROBE_TIMEOUT_MS);
    }).finally(() => (this.#probing = undefined)));
  }
}
