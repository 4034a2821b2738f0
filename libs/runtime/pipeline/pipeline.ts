import { AmqpError, asAmqpError, messageOf } from '../../core/errors.js';
import { refused } from '../message/errors.js';
import type { Invoke } from '../message/handler-call.js';
import {
  destinationOf,
  type Address,
  type Done,
  type OutgoingMessage,
  type Send,
} from '../message/outgoing-message.js';
import { MODULE_OPTIONS } from '../options/handler-options.js';
import type { HandlerPlan, HandlerSource, QueuePlan, TopologySource } from '../plan/plan.js';
import { inCleanContext } from '../support/async-context.js';
import { within } from '../support/promises.js';
import type { Environment } from './environment.js';
import {
  ADDED_EXTENSIONS,
  type AddedExtension,
  type ConnectionInspection,
  type Extension,
  type FlowControl,
  type Inspection,
  type RetryPolicy,
} from './extension.js';
import { plannedRetries } from './retry-policy.js';

export interface Composed {
  readonly invoke: Invoke;
  readonly retry: RetryPolicy;
}

/** Composes the extensions. A message passes them first to last on its way in, and last to first on its way out. */
export class Pipeline {
  readonly #send: Send;
  readonly #closed = new AbortController();

  constructor(
    private readonly extensions: Extension[],
    private readonly env: Environment,
  ) {
    const transmit: Send = (message, done) => message.transmit(message, done);
    this.#send = extensions.reduce((next, extension) => extension.publish?.(next) ?? next, transmit);
  }

  get topologies(): TopologySource[] {
    return this.extensions.flatMap(({ topology }) => topology ?? []);
  }

  get handlers(): HandlerSource[] {
    return this.extensions.flatMap(({ handlers }) => handlers ?? []);
  }

  add(extension: AddedExtension): void {
    this.extensions.splice(this.extensions.indexOf(ADDED_EXTENSIONS), 0, extension);
  }

  /** Never throws: a failure goes to `done`. */
  send(message: OutgoingMessage, done: Done): void {
    try {
      this.#send(message, done);
    } catch (error) {
      done(this.refuse(message.kind, message, error));
    }
  }

  /** Reports a message that didn't get through the pipeline, and returns the error for its sender. */
  refuse(kind: OutgoingMessage['kind'], address: Address, thrown: unknown): AmqpError {
    const cause = asAmqpError(thrown, 'INVALID_MESSAGE');
    const error =
      kind === 'reply' || ['NOT_SENT', 'CONFIG_INVALID'].includes(cause.code)
        ? cause
        : refused(destinationOf(address), cause);
    this.env.events.emit('sendRefused', kind, address, error);
    return error;
  }

  check(queue: QueuePlan, problems: string[]): void {
    for (const handler of queue.handlers) {
      const refusals = this.#around(handler).flatMap((extension) => extension.check?.(handler, queue) ?? []);
      for (const option of Object.keys(MODULE_OPTIONS) as (keyof typeof MODULE_OPTIONS)[]) {
        if (handler.options[option] && !this.extensions.some(({ serves }) => serves === option))
          refusals.push(`${option} needs ${MODULE_OPTIONS[option]} in the app's imports`);
      }
      problems.push(...refusals.map((refusal) => `${handler.name}: ${refusal}`));
    }
  }

  /** The handler and its retry policy, with every extension around them. */
  compose(handler: HandlerPlan, flow: FlowControl): Composed {
    const extensions = this.#around(handler);
    for (const extension of extensions) extension.admit?.(handler, flow);
    const planned = plannedRetries(handler, this.env.log);
    return {
      invoke: extensions.reduceRight((next, one) => one.consume?.(handler, next, flow) ?? next, handler.invoke),
      retry: extensions.reduceRight((next, one) => one.retry?.(handler, next, flow) ?? next, planned),
    };
  }

  inspect(handler: HandlerPlan): Inspection[] {
    return this.#around(handler).flatMap((extension) => extension.inspect?.(handler) ?? []);
  }

  inspectConnection(): ConnectionInspection[] {
    return this.extensions.flatMap((extension) => extension.inspectConnection?.() ?? []);
  }

  /** Makes a promise only if an extension has something to prepare. */
  prepare(): Promise<unknown> | undefined {
    const preparing = this.extensions.flatMap((extension) => extension.prepare?.() ?? []);
    return preparing.length > 0 ? Promise.all(preparing) : undefined;
  }

  start(): void {
    for (const extension of this.extensions) inCleanContext(() => extension.start?.(this.#closed.signal));
  }

  /** Never rejects: the shutdown goes on whatever an extension does. */
  async drain(leftMs: number): Promise<void> {
    const late = () => new Error('shutdownTimeoutMs has passed');
    const draining = this.extensions
      .filter((extension) => extension.drain !== undefined)
      .map(async (extension) => extension.drain?.(leftMs))
      .map((work) => within(work, Math.max(0, leftMs), undefined, late));
    const warn = (error: unknown) => this.env.log.warn('the drain', `The drain is incomplete: ${messageOf(error)}`);
    await Promise.all(draining.map((work) => work.catch(warn)));
  }

  close(): void {
    this.#closed.abort(new AmqpError('CLOSED', 'the connection has closed'));
  }

  #around({ internal, invoke }: HandlerPlan): readonly Extension[] {
    if (!internal) return this.extensions;
    return this.extensions.filter(({ handlers }) => handlers?.some((own) => own.invoke === invoke));
  }
}
