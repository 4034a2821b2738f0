/**
 * Nest itself runs the enhancers of `@EventPattern` and `@MessagePattern` methods, and skips those that a wrapping
 * decorator has dropped. They are refused and not put back, since the drop is seen only where this package was loaded
 * before the controller: an app would otherwise be guarded or not by the order of its imports.
 */
import type { MessageHandler } from '@nestjs/microservices';
import { refuse } from '../../core/schema.js';
import { missingMetadata } from '../discovery/metadata.js';
import { recordedVersionsOf } from '../discovery/methods.js';
import { checkMetadataKeys, ENHANCER_METADATA, EXTRAS_METADATA } from './metadata-keys.js';

/** Kept on a handler's extras, the only thing of the method that reaches the transport. */
const PROBLEM_METADATA = 'nestjs-amqp-kit:problem';

/** Called once all of a method's decorators have been applied. */
export function notePatternHandler(prototype: object, name: string, method: unknown): void {
  if (typeof method !== 'function') return;
  const extras = Reflect.getMetadata(EXTRAS_METADATA, method) as object | undefined;
  if (extras === undefined) return;
  const missing = missingMetadata(method, recordedVersionsOf(prototype, name));
  if (!ENHANCER_METADATA.some((key) => missing.has(key))) return;
  const problem =
    `${prototype.constructor.name}.${name}: a decorator replaces the method, so Nest would skip the guards, pipes, ` +
    `interceptors and filters below it. Write them above that decorator`;
  Reflect.defineMetadata(PROBLEM_METADATA, problem, extras);
}

/** Throws `CONFIG_INVALID` if Nest would run one of the handlers without an enhancer that was written on it. */
export function checkPatternHandlers(handlers: Iterable<MessageHandler>): void {
  checkMetadataKeys();
  refuse('Invalid AmqpServer handlers', [...handlers].flatMap(problemsOf));
}

/** Nest chains the handlers of one event through `next`. */
function problemsOf({ extras, next }: MessageHandler): string[] {
  const problem = extras && (Reflect.getMetadata(PROBLEM_METADATA, extras) as string | undefined);
  return [...(problem ? [problem] : []), ...(next ? problemsOf(next) : [])];
}
