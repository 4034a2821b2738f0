import { EventEmitter } from 'node:events';
import type { AmqpError } from '../../core/errors.js';
import type { Limits } from '../../core/message.js';
import type { Events } from '../events/events.js';
import { Bodies } from '../message/bodies.js';
import { MessageFactory } from '../message/message-factory.js';
import { Transformers } from '../message/transformers.js';
import type { RuntimeOptions } from '../options/runtime-options.js';
import type { TopologyMode } from '../options/topology-options.js';
import { DEFAULT_BACKOFF, type BackoffPolicy } from '../support/backoff.js';
import { Log, type LogSink } from '../support/log.js';
import { Monitor } from '../support/monitor.js';

export const DEFAULT_STARTUP_TIMEOUT_MS = 30_000;

/** What all parts of one runtime share, extensions included. */
export interface Environment {
  readonly options: RuntimeOptions;
  /** For waiting on a state. Notified whenever a connection or a subscription changes; never per message. */
  readonly changes: Monitor;
  readonly events: Events;
  readonly log: Log;
  readonly backoff: BackoffPolicy;
  readonly startupTimeoutMs: number;
  readonly topologyMode: TopologyMode;
  /**
   * Makes declaring an exchange, a side queue or a binding a matter of best effort: a refusal comes here, and fails
   * nothing. A queue is then bound whatever its mode.
   */
  readonly onTopologyRefusal?: (error: AmqpError) => void;
  readonly bodies: Bodies;
  readonly transformers: Transformers;
  readonly messages: MessageFactory;
}

export function createEnvironment(options: RuntimeOptions, limits: Limits, sink: LogSink): Environment {
  const bodies = new Bodies(options.codecs, limits.maxInboundBodyBytes, limits.maxHeaderBytes);
  const transformers = new Transformers(options.transformers);
  const events: Events = new EventEmitter();
  return {
    options,
    changes: new Monitor(),
    // Each subscriber of `status$` is a listener, and there may be any number.
    events: events.setMaxListeners(0),
    log: new Log(sink),
    backoff: { ...DEFAULT_BACKOFF, ...(typeof options.reconnect === 'object' ? options.reconnect : {}) },
    startupTimeoutMs: options.startup?.timeoutMs ?? DEFAULT_STARTUP_TIMEOUT_MS,
    topologyMode: options.topology?.mode ?? 'declare',
    bodies,
    transformers,
    messages: new MessageFactory(options, bodies, transformers, limits.maxOutboundBodyBytes),
  };
}
