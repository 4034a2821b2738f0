/** Where Nest's decorators keep what they are given. Under a wrong key a handler would seem to have no guard. */
import { UseFilters, UseGuards, UseInterceptors, UsePipes } from '@nestjs/common';
import { Ctx, EventPattern, Payload } from '@nestjs/microservices';
import { unknownNest } from './types.js';

export const PIPES_METADATA = '__pipes__';
/** An object of its own for each `@EventPattern` and `@MessagePattern`, which Nest hands on to the transport. */
export const EXTRAS_METADATA = 'microservices:pattern_extras';
/** Parameter decorators, and Nest's numbers for `@Payload()` and `@Ctx()`. */
export const PARAMETERS_METADATA = '__routeArguments__';
export const PAYLOAD = 3;
export const CONTEXT = 6;

const ENHANCER_DECORATORS = {
  __guards__: ['UseGuards', UseGuards],
  __interceptors__: ['UseInterceptors', UseInterceptors],
  [PIPES_METADATA]: ['UsePipes', UsePipes],
  __exceptionFilters__: ['UseFilters', UseFilters],
} as const;

/** Each holds an array, on a class or on a method's function. */
export const ENHANCER_METADATA: readonly unknown[] = Object.keys(ENHANCER_DECORATORS);

/** Applies each decorator to a class of its own, and throws `UNSUPPORTED` unless the result is where we look for it. */
export function checkMetadataKeys(): void {
  class Probe {
    on(this: void): void {}
  }
  const { prototype } = Probe;
  const descriptor = { value: prototype.on };
  const expect = (decorator: string, found: boolean): void => {
    if (!found) throw unknownNest(`keeps the metadata of @${decorator}() in an unknown place`);
  };

  for (const [key, [name, decorator]] of Object.entries(ENHANCER_DECORATORS)) {
    decorator(Probe)(Probe);
    decorator(Probe)(prototype, 'on', descriptor);
    const isOn = (target: object) => (Reflect.getMetadata(key, target) as unknown[] | undefined)?.[0] === Probe;
    expect(name, isOn(Probe) && isOn(prototype.on));
  }
  EventPattern('probe')(prototype, 'on', descriptor);
  expect('EventPattern', Reflect.hasMetadata(EXTRAS_METADATA, prototype.on));

  Payload()(prototype, 'on', 0);
  Ctx()(prototype, 'on', 1);
  const parameters = (Reflect.getMetadata(PARAMETERS_METADATA, Probe, 'on') ?? {}) as object;
  expect('Payload', `${PAYLOAD}:0` in parameters);
  expect('Ctx', `${CONTEXT}:1` in parameters);
}
