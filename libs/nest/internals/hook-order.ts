import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { withMembers } from './types.js';

/**
 * Nest runs start-up hooks by falling `distance` and shutdown hooks by rising `distance`; a global module's is
 * `Number.MAX_VALUE` and the root's is 1. Must be called before the first hook runs, since the order is cached.
 */
export function placeHooks(modules: ModulesContainer, module: Type, place: 'outermost' | 'innermost'): void {
  const found = [...modules.values()].find((candidate) => candidate.metatype === module);
  withMembers<{ distance: number }>(found, 'Module', ['distance']).distance = place === 'outermost' ? Infinity : -1;
}
