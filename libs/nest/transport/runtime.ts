import { Logger } from '@nestjs/common';
import { amqp091 } from '../../amqp091/driver/index.js';
import { refuse } from '../../core/schema.js';
import type { RuntimeOptions } from '../../runtime/options/runtime-options.js';
import type { Plan } from '../../runtime/plan/plan.js';
import { Runtime } from '../../runtime/runtime.js';

export function createRuntime(options: RuntimeOptions, owner: string): Runtime {
  return new Runtime(options, options.driver ?? amqp091(), new Logger(owner));
}

/** Throws `CONFIG_INVALID`. */
export function compile(runtime: Runtime, owner: string): Plan {
  const problems: string[] = [];
  const plan = runtime.consumers.compile(problems);
  refuse(`Invalid ${owner} options`, problems);
  return plan;
}
