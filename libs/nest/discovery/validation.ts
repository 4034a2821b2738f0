/** Finds, at boot, the handlers that look validated and would not be. */
import { ValidationPipe } from '@nestjs/common';
import type { Log } from '../../runtime/index.js';
import type { ContainerView } from '../internals/container.js';
import { localPipesOf } from '../internals/local-enhancers.js';
import { PAYLOAD } from '../internals/metadata-keys.js';
import type { HandlerMethod } from './explorer.js';
import type { Usage } from './invoker.js';
import { parameterTypesOf, typeOf, type Parameter, type Parameters } from './parameters.js';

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
  const warn = (text: string) => log.warn(`${label}'s validation`, `${label} ${text}`);
  for (const [key, parameter] of Object.entries(parameters)) {
    if (typeOf(key) !== PAYLOAD) continue;
    const type = batch ? batch.type : parameterTypesOf(handler)[parameter.index];
    const ownPipes = localPipesOf(handler, parameter);
    const pipes = [...view.globals.pipes, ...ownPipes];
    const goesByType = pipes.some(validatesByType);
    // tsc records `Function` for a class that is imported as a type. The pipe would turn the payload into one.
    if (type === Function && goesByType) {
      problems.push(
        `${label}: the class of parameter ${parameter.index + 1} is imported as a type, so ValidationPipe can't see it; ` +
          `import it without 'type'`,
      );
    } else if (parameter.schema !== undefined) {
      if (pipes.every(validatesByType)) warn(`has a schema, but no pipe checks it. Add a StandardSchemaValidationPipe`);
    } else if (pipes.length === 0 && hasRules(type)) {
      warn(
        `takes ${type.name}, but no pipe checks its rules. Add a ValidationPipe: on the handler, as APP_PIPE, ` +
          `or with app.useGlobalPipes() before app.init()`,
      );
    } else if (goesByType && ownPipes.every(validatesByType) && !pipes.some(hasExpectedType)) {
      const cause = batch?.type ? undefined : whyNoClass(handler, parameter, batch !== undefined);
      if (cause) warn(`is not validated, though a ValidationPipe applies: ${cause}`);
    }
  }
}

/** `undefined` if the parameter has a class or a primitive type, or if the method doesn't take the payload. */
function whyNoClass(handler: HandlerMethod, { index }: Parameter, isBatch: boolean): string | undefined {
  const types = parameterTypesOf(handler);
  if (index >= types.length) return undefined;
  if (isBatch) return `its batch has no type. Set batch.type to the class of an item`;
  if (types[index] === Array)
    return `parameter ${index + 1} is an array. Add a ParseArrayPipe with the class of its items`;
  if (types[index] !== Object) return undefined;
  // SWC records `Object` for all of these, so they can't be told apart.
  return (
    `the type of parameter ${index + 1} is an interface, a union, unknown, or a class imported with 'import type'. ` +
    `Use a class and import it without 'type', or use a contract`
  );
}

function validatesByType(pipe: unknown): boolean {
  if (typeof pipe !== 'function') return pipe instanceof ValidationPipe && !hasExpectedType(pipe);
  return pipe === ValidationPipe || pipe.prototype instanceof ValidationPipe;
}

function hasExpectedType(pipe: unknown): boolean {
  return (pipe as { expectedType?: unknown } | undefined)?.expectedType !== undefined;
}

function hasRules(type: unknown): type is { name: string } {
  const storage = (globalThis as Rules).classValidatorMetadataStorage;
  return typeof type === 'function' && Boolean(storage?.getTargetValidationMetadatas?.(type).length);
}
