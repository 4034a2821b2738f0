import { HANDLER_METADATA } from '../decorators.js';

export type Method = (...args: unknown[]) => unknown;

export function methodOf(instance: object, name: string): Method {
  return (instance as Record<string, Method>)[name];
}

/**
 * The method, with the metadata of all its decorators. Nest keeps that on the function, so a method that is bound in a
 * constructor, spied on or overridden would otherwise run without its guards.
 */
export function decoratedMethodOf(instance: object, name: string): Method {
  const versions = versionsOf(instance, name);
  const [current] = versions;
  if (versions.length === 1) return current;
  function method(this: unknown, ...args: unknown[]): unknown {
    return current.apply(this, args);
  }
  for (const version of versions.reverse()) {
    for (const key of Reflect.getOwnMetadataKeys(version)) {
      Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, version), method);
    }
  }
  return Object.defineProperty(method, 'name', { value: name });
}

/** The method along the prototype chain: from the function that is called down to the one that was decorated. */
function versionsOf(owner: object, name: string): Method[] {
  if (Reflect.hasOwnMetadata(HANDLER_METADATA, owner, name)) return [methodOf(owner, name)];
  const parent = Object.getPrototypeOf(owner) as object | null;
  const inherited = parent === null ? [] : versionsOf(parent, name);
  return Object.hasOwn(owner, name) ? [methodOf(owner, name), ...inherited] : inherited;
}
