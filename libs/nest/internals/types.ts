/**
 * This folder holds all that depends on undocumented members of Nest. Each is checked at boot, so that a Nest
 * that lacks one fails loudly instead of silently skipping a guard, and each is tested on every supported major.
 */
import type { ModulesContainer } from '@nestjs/core';
import { unsupported, type AmqpError } from '../../core/errors.js';

export type NestModule = NonNullable<ReturnType<ModulesContainer['get']>>;
export type Wrapper = NonNullable<ReturnType<NestModule['providers']['get']>>;

/** `target`, seen as `T`, once it is known to have `members`. */
export function withMembers<T>(target: unknown, owner: string, members: readonly (keyof T & string)[]): T {
  const missing = members.filter((member) => (target as T | undefined)?.[member] === undefined);
  if (missing.length === 0) return target as T;
  throw unknownNest(`has no ${owner}.${missing[0]}`);
}

export function unknownNest(difference: string): AmqpError {
  return unsupported(`This version of Nest ${difference}. nestjs-amqp-kit supports Nest 11 and 12`);
}
