/**
 * Nest keeps a method's enhancers on its function, so they are lost when a wrapper, a spy, a bound copy or an override
 * takes that function's place. This file remembers each function that a method has been, and puts their metadata together.
 */
import { addMissingMetadata, missingMetadata } from './metadata.js';

/** Both are kept for a prototype and a method's name. */
export const HANDLER_METADATA = 'nestjs-amqp-kit:handlers';
const VERSIONS_METADATA = 'nestjs-amqp-kit:versions';

export type Method = (...args: unknown[]) => unknown;

export function methodOf(instance: object, name: string): Method {
  return (instance as Record<string, Method>)[name];
}

/** Unlike Nest's scanner, it also finds a method that a decorator has turned into a getter. */
export function handlerNamesOf(prototype: object | null | undefined): string[] {
  if (!prototype) return [];
  const names = new Set(prototypeChainOf(prototype).flatMap((owner) => Object.getOwnPropertyNames(owner)));
  return [...names].filter((name) => Reflect.hasMetadata(HANDLER_METADATA, prototype, name));
}

/**
 * Notes functions that have been the method, oldest first. For a handler the last one gets the metadata of all, so that
 * Nest's scan of the class finds the enhancers and makes them.
 */
export function recordVersions(prototype: object, name: string, ...functions: unknown[]): void {
  const added = functions.filter((value): value is Method => typeof value === 'function');
  const versions = [...new Set([...recordedVersionsOf(prototype, name), ...added])];
  Reflect.defineMetadata(VERSIONS_METADATA, versions, prototype, name);
  const latest = versions.at(-1);
  if (latest && Reflect.hasMetadata(HANDLER_METADATA, prototype, name)) addMissingMetadata(latest, versions);
}

export function recordedVersionsOf(owner: object, name: string): Method[] {
  return (Reflect.getOwnMetadata(VERSIONS_METADATA, owner, name) as Method[] | undefined) ?? [];
}

/** The method as it is now, with the metadata of all that it has been. */
export function decoratedMethodOf(instance: object, name: string): Method {
  const current = methodOf(instance, name);
  const chain = prototypeChainOf(instance);
  const declaredAt = chain.findIndex((owner) => Reflect.hasOwnMetadata(HANDLER_METADATA, owner, name));
  const owners = chain.slice(0, declaredAt + 1).reverse();
  const versions = owners.flatMap((owner) => [...recordedVersionsOf(owner, name), ...ownMethodOf(owner, name)]);
  if (versions.every((version) => version === current)) return current;
  if (ownMethodOf(owners[0], name)[0] === current && missingMetadata(current, versions).size === 0) return current;

  function method(this: unknown, ...args: unknown[]): unknown {
    return current.apply(this, args);
  }
  addMissingMetadata(method, [...versions, current]);
  return Object.defineProperty(method, 'name', { value: name });
}

/** The function that `host[name]` holds, found without calling a getter. */
export function storedMethodOf(host: object, name: string): Method | undefined {
  const owner = prototypeChainOf(host).find((candidate) => Object.hasOwn(candidate, name));
  return owner && ownMethodOf(owner, name)[0];
}

function ownMethodOf(owner: object, name: string): Method[] {
  const value: unknown = Object.getOwnPropertyDescriptor(owner, name)?.value;
  return typeof value === 'function' ? [value as Method] : [];
}

/** Starts with `host` itself. */
function prototypeChainOf(host: object | null): object[] {
  if (host === null || host === Object.prototype) return [];
  return [host, ...prototypeChainOf(Object.getPrototypeOf(host) as object | null)];
}
