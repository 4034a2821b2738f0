import type { Instrumentation } from '../core/instrumentation.js';
import { parse } from '../core/schema.js';
import { OpenTelemetryHooks } from './hooks.js';
import { openTelemetryOptions, type OpenTelemetryOptions } from './options.js';

export type { OpenTelemetryOptions };

/**
 * Spans and metrics by OpenTelemetry's messaging conventions, for the `instrumentation` option of `AmqpModule.forRoot`,
 * `AmqpServer` and `AmqpClientProxy`. One can serve several connections. Throws `CONFIG_INVALID`.
 */
export function openTelemetry(options: OpenTelemetryOptions = {}): Instrumentation {
  const settings = parse(openTelemetryOptions, options, 'Invalid openTelemetry options');
  return { library: 'OpenTelemetry', attach: (connection) => new OpenTelemetryHooks(connection, settings) };
}
