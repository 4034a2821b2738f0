/** Works out what each parameter of a handler receives. */
import type { PipeTransform, Type } from '@nestjs/common';
import { AmqpContext } from '../../runtime/index.js';
import { CONTEXT, PARAMETERS_METADATA, PAYLOAD } from '../internals/metadata-keys.js';
import type { HandlerMethod } from './explorer.js';

export interface Parameter {
  readonly index: number;
  readonly data?: unknown;
  readonly pipes: readonly (PipeTransform | Type<PipeTransform>)[];
  /** A custom decorator's. */
  readonly factory?: unknown;
  /** From `@Payload({ schema })`, in Nest 12. */
  readonly schema?: unknown;
}

/** In Nest's form: keyed `<type>:<index>`. */
export type Parameters = Readonly<Record<string, Parameter>>;

export function typeOf(key: string): number {
  return Number(key.split(':')[0]);
}

/** As the compiler recorded them. */
export function parameterTypesOf({ host, methodName }: HandlerMethod): unknown[] {
  return (Reflect.getMetadata('design:paramtypes', host, methodName) as unknown[] | undefined) ?? [];
}

/**
 * Decorated parameters stay as they are. Of the others, one typed `AmqpContext` gets the context, and the rest get the
 * payload and then the context, whichever is still free. So pipes see the payload with or without a decorator.
 */
export function parametersOf(handler: HandlerMethod, problems: string[]): Parameters {
  const { host, methodName, label } = handler;
  const parameters = {
    ...(Reflect.getMetadata(PARAMETERS_METADATA, host.constructor, methodName) as Parameters | undefined),
  };
  const types = parameterTypesOf(handler);
  const taken = new Set(Object.values(parameters).map(({ index }) => index));
  const give = (type: number, index: number): void => {
    parameters[`${type}:${index}`] = { index, pipes: [] };
    taken.add(index);
  };

  for (const [key, { index, factory, data }] of Object.entries(parameters)) {
    // `@Headers('name')` has the number of `@Ctx()`, and would get the whole context.
    const isContext = typeOf(key) === CONTEXT && data === undefined;
    if (factory === undefined && typeOf(key) !== PAYLOAD && !isContext) {
      problems.push(`${label}: parameter ${index + 1} has an HTTP decorator; use @Payload() or @Ctx()`);
    }
  }
  types.forEach((type, index) => !taken.has(index) && isContextType(type) && give(CONTEXT, index));

  const isClaimed = (type: number) => Object.keys(parameters).some((key) => typeOf(key) === type);
  const free = [PAYLOAD, CONTEXT].filter((type) => !isClaimed(type));
  const declared = (host as Record<string, () => unknown>)[methodName].length;
  for (let index = 0; index < Math.max(types.length, declared, taken.size + free.length); index++) {
    if (taken.has(index)) continue;
    const type = free.shift();
    if (type !== undefined) give(type, index);
    else if (index < declared)
      problems.push(`${label}: nothing is left for parameter ${index + 1}; a handler takes (payload, context)`);
  }
  return parameters;
}

/** By name too, since the class may come from this package's other build. */
function isContextType(type: unknown): boolean {
  return type === AmqpContext || (typeof type === 'function' && type.name === 'AmqpContext');
}

/** True if the method takes `(payload, context)` as they are. */
export function arePlain(parameters: Parameters): boolean {
  return Object.entries(parameters).every(
    ([key, { data }]) => (key === `${PAYLOAD}:0` || key === `${CONTEXT}:1`) && data === undefined,
  );
}

/** What Nest asks for each parameter. A field of an array, a buffer or a primitive is only an own one. */
export const parameterValues = {
  exchangeKeyForValue(type: number, field: unknown, [payload, context]: unknown[]): unknown {
    if (type === CONTEXT) return context;
    if (typeof field !== 'string' || field === '') return payload;
    if (payload === undefined || payload === null) return undefined;
    const isRecord = typeof payload === 'object' && !Array.isArray(payload) && !ArrayBuffer.isView(payload);
    return isRecord || Object.hasOwn(payload, field) ? (payload as Record<string, unknown>)[field] : undefined;
  },
};
