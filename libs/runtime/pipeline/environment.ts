import type { Bodies } from '../message/bodies.js';
import type { Transformers } from '../message/transformers.js';
import type { Observer } from '../middleware/tracing.js';
import type { RuntimeOptions } from '../options/runtime-options.js';
import type { BackoffPolicy } from '../support/backoff.js';
import type { Log } from '../support/log.js';
import type { Monitor } from '../support/monitor.js';

/** What all parts of one runtime share. */
export interface Environment {
  readonly options: RuntimeOptions;
  /** Notified whenever a connection or subscription changes state; never per message. */
  readonly changes: Monitor;
  readonly backoff: BackoffPolicy;
  readonly log: Log;
  readonly bodies: Bodies;
  readonly transformers: Transformers;
  /** Set if and only if there is an instrumentation. */
  readonly observer: Observer | undefined;
}
