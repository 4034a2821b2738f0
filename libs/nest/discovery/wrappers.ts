/**
 * Notices the decorators that replace a method or a class, as those for tracing and transactions do.
 *
 * A guard between two of them lands on a function that none of our decorators ever sees. So this wraps
 * `Reflect.decorate`, through which compiled code applies decorators. It changes only classes that have handlers.
 */
import { notePatternHandler } from '../internals/pattern-handlers.js';
import { shareMetadata } from './metadata.js';
import { handlerNamesOf, recordVersions, storedMethodOf } from './methods.js';

const INSTALLED = Symbol.for('nestjs-amqp-kit.watchesDecorators');

type Decorator = (...args: never[]) => unknown;
type Class = { prototype?: object };
interface Decorate {
  (decorators: Decorator[], target: object, name?: string | symbol, descriptor?: PropertyDescriptor | null): unknown;
  [INSTALLED]?: true;
}

/** May be called again, as it must be after another copy of reflect-metadata has been loaded. */
export function watchDecorators(): void {
  const original = Reflect.decorate as Decorate;
  if (original[INSTALLED]) return;
  const decorate: Decorate = (decorators, target, name, descriptor) => {
    if (name === undefined) return original(watchClassDecorators(decorators, target), target);
    if (typeof name !== 'string' || !descriptor) return original(decorators, target, name, descriptor);
    const result = original(decorators.map(watchMethodDecorator), target, name, descriptor) as PropertyDescriptor;
    notePatternHandler(target, name, result.value);
    return result;
  };
  decorate[INSTALLED] = true;
  Object.assign(Reflect, { decorate });
}

/** Records each function that is assigned to `descriptor.value` from now on, also inside `applyDecorators`. */
export function watchDescriptor(prototype: object, name: string, descriptor: PropertyDescriptor): void {
  let value: unknown = descriptor.value;
  if (typeof value !== 'function') return;
  Reflect.defineProperty(descriptor, 'value', {
    get: () => value,
    set(wrapper: unknown) {
      recordVersions(prototype, name, value, wrapper);
      value = wrapper;
    },
  });
}

function watchMethodDecorator(decorator: Decorator): Decorator {
  return (prototype: object, name: string, descriptor: PropertyDescriptor) => {
    watchDescriptor(prototype, name, descriptor);
    const result = (decorator as MethodDecorator)(prototype, name, descriptor) as PropertyDescriptor | undefined;
    if (result && result.value !== descriptor.value) recordVersions(prototype, name, descriptor.value, result.value);
    return result;
  };
}

function watchClassDecorators(decorators: Decorator[], original: Class): Decorator[] {
  const names = handlerNamesOf(original.prototype);
  if (names.length === 0) return decorators;
  const classes = new Set([original]);

  return decorators.map((decorator) => (target: Class) => {
    const before = names.map((name) => storedMethodOf(target.prototype ?? {}, name));
    const result = (decorator as (target: Class) => Class | undefined)(target) ?? target;
    const { prototype } = result;
    if (prototype === undefined) return result;
    names.forEach((name, index) => {
      const after = storedMethodOf(prototype, name);
      if (after !== before[index]) recordVersions(prototype, name, before[index], after);
    });
    shareMetadata([...classes.add(result)].filter((version) => version.prototype === prototype));
    return result;
  });
}
