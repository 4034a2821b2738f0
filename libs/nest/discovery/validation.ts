/** Finds, at boot, the handlers that look validated and would not be. */
import { ValidationPipe } from '@nestjs/common';
import type { Log } from '../../runtime/index.js';
import type { ContainerView } from '../internals/container.js';
import { localPipesOf } from '../internals/local-enhancers.js';
import type { HandlerMethod } from './explorer.js';
import type { Usage } from './invoker.js';
import { parameterTypesOf, PAYLOAD, typeOf, type Parameters } from './parameters.js';

/** class-validator keeps its rules on the global object, so it needn't be loaded to ask. */
interface Rules {
  classValidatorMetadataStorage?: { getTargetValidationMetadatas?(type: unknown): unknown[] };
}

export function checkValidation(
  handler: HandlerMethod,
  parameters: Parameters,
  { batch, contract }: Usage,
  view: ContainerView,
  log: Log,
  problems: string[],
): void {
  if (contract) return;
  const { label } = handler;
  for (const [key, parameter] of Object.entries(parameters)) {
    if (typeOf(key) !== PAYLOAD) continue;
    const type = batch ? batch.type : parameterTypesOf(handler)[parameter.index];
    const pipes = [...view.globalPipes, ...localPipesOf(handler, parameter)];
    // The compiler records `Function` for a class that is imported as a type. The pipe would turn the payload into one.
    if (type === Function && pipes.some(isValidationPipe)) {
      problems.push(
        `${label}: the class of parameter ${parameter.index + 1} is imported as a type, so ValidationPipe can't see it; ` +
          `import it without 'type'`,
      );
    } else if (pipes.length === 0 && hasRules(type)) {
      log.warn(
        'validation',
        `${label} takes ${type.name}, but no pipe checks its rules. Add a ValidationPipe: on the handler, as APP_PIPE, ` +
          `or with app.useGlobalPipes() before app.init()`,
      );
    }
  }
}

function isValidationPipe(pipe: unknown): boolean {
  if (typeof pipe !== 'function') return pipe instanceof ValidationPipe;
  return pipe === ValidationPipe || pipe.prototype instanceof ValidationPipe;
}

function hasRules(type: unknown): type is { name: string } {
  const storage = (globalThis as Rules).classValidatorMetadataStorage;
  return typeof type === 'function' && Boolean(storage?.getTargetValidationMetadatas?.(type).length);
}
