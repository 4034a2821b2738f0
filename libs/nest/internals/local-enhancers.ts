import type { HandlerMethod } from '../discovery/explorer.js';
import { decoratedMethodOf } from '../discovery/methods.js';
import type { Parameter, Parameters } from '../discovery/parameters.js';
import { isSingleton } from './container.js';
import { ENHANCER_METADATA, PIPES_METADATA } from './metadata-keys.js';

function declaredOn({ host, methodName }: HandlerMethod, key: unknown): unknown[] {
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
    if (made && (isSingleton(made) || wrapper.getEnhancersMetadata()?.includes(made))) continue;
    problems.push(
      `${label}: Nest has not made ${enhancer.name} and would skip it, as it does on a factory or value provider, on an ` +
        `overridden or replaced method, and when it is added in a hook. Provide the class itself and decorate its own method, ` +
        `or pass an instance`,
    );
  }
}
