import { MetadataScanner } from '@nestjs/core';
import { HANDLER_METADATA, type HandlerMetadata } from '../decorators.js';
import type { NestModule, Wrapper } from '../internals/types.js';

/** A decorated method of a provider or controller. */
export interface HandlerMethod {
  readonly wrapper: Wrapper;
  /** The instance; for a request-scoped host, a placeholder with the right prototype. */
  readonly host: object;
  readonly methodName: string;
  /** `Class.method`. */
  readonly label: string;
  readonly decorators: readonly HandlerMetadata[];
}

export function findHandlerMethods(modules: { values(): Iterable<NestModule> }): HandlerMethod[] {
  const scanner = new MetadataScanner();
  const wrappers = [...modules.values()].flatMap((module) => [
    ...module.providers.values(),
    ...module.controllers.values(),
  ]);
  // A factory or value provider may hand out an instance that Nest made from a class, whose provider has the enhancers.
  wrappers.sort((a, b) => Number(a.isNotMetatype) - Number(b.isNotMetatype));

  const seen = new Set<object>();
  return wrappers.flatMap((wrapper) => {
    const host = hostOf(wrapper);
    if (host === undefined || seen.has(host)) return [];
    seen.add(host);
    return scanner.getAllMethodNames(Object.getPrototypeOf(host) as object | null).flatMap((methodName) => {
      const decorators = Reflect.getMetadata(HANDLER_METADATA, host, methodName) as HandlerMetadata[] | undefined;
      return decorators
        ? [{ wrapper, host, methodName, label: `${host.constructor.name}.${methodName}`, decorators }]
        : [];
    });
  });
}

function hostOf(wrapper: Wrapper): object | undefined {
  if (wrapper.isAlias) return undefined;
  const instance: unknown = wrapper.instance;
  if (typeof instance === 'object' && instance !== null) return instance;
  const prototype: unknown = wrapper.isNotMetatype ? undefined : wrapper.metatype?.prototype;
  return typeof prototype === 'object' && prototype !== null ? (Object.create(prototype) as object) : undefined;
}
