import type { HandlerMethod } from '../discovery/explorer.js';
import { decoratedMethodOf } from '../discovery/methods.js';
import type { Parameter, Parameters } from '../discovery/parameters.js';

const PIPES_METADATA = '__pipes__';
const ENHANCER_METADATA = ['__guards__', '__interceptors__', PIPES_METADATA, '__exceptionFilters__'];

function declaredOn({ host, methodName }: HandlerMethod, key: string): unknown[] {
  const targets = [host.constructor, decoratedMethodOf(host, methodName)];
  return targets.flatMap((target) => (Reflect.getMetadata(key, target) as unknown[] | undefined) ?? []);
}

/** The enhancers on a handler's class, method and parameters: classes and instances. */
export function localEnhancersOf(handler: HandlerMethod, parameters: Parameters): unknown[] {
  return [
    ...ENHANCER_METADATA.flatMap((key) => declaredOn(handler, key)),
    ...Object.values(parameters).flatMap(({ pipes }) => pipes),
  ];
}

/** The pipes among them that one parameter passes. */
export function localPipesOf(handler: HandlerMethod, parameter: Parameter): unknown[] {
  return [...declaredOn(handler, PIPES_METADATA), ...parameter.pipes];
}

/** Nest makes only the enhancer classes that it finds by scanning a provider's class, and silently skips any other. */
export function checkLocalEnhancers(handler: HandlerMethod, parameters: Parameters, problems: string[]): void {
  const { wrapper, label } = handler;
  for (const enhancer of localEnhancersOf(handler, parameters)) {
    if (typeof enhancer !== 'function') continue;
    const made = wrapper.host?.injectables.get(enhancer);
    if (made && (made.isDependencyTreeStatic() || wrapper.getEnhancersMetadata()?.includes(made))) continue;
    problems.push(
      `${label}: Nest has not made ${enhancer.name} and would skip it, as it does on a factory or value provider and ` +
        `on an overridden method. Provide the class itself and decorate its own method, or pass an instance`,
    );
  }
}
