import type { HandlerMetadata } from '../decorators.js';
import type { NestModule, Wrapper } from '../internals/types.js';
import { shareMetadata } from './metadata.js';
import { HANDLER_METADATA, handlerNamesOf } from './methods.js';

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
    const prototype = Object.getPrototypeOf(host) as object | null;
    const names = handlerNamesOf(prototype);
    const { metatype } = wrapper;
    if (names.length > 0 && metatype && metatype.prototype === prototype) {
      shareMetadata([host.constructor, metatype]);
    }
    return names.map((methodName) => {
      const decorators = Reflect.getMetadata(HANDLER_METADATA, host, methodName) as HandlerMetadata[];
      return { wrapper, host, methodName, label: `${host.constructor.name}.${methodName}`, decorators };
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
