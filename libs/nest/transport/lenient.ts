/** Schemas for options that Nest's types leave open, and that must boot here too. */
import { convert, integer, isRecord, object, optional, suggest, type Schema, type Shape } from '../../core/schema.js';

/** Nest's types allow any key beside these. */
export type Open<T> = T | (T & Readonly<Record<string, unknown>>);

/** As `object`, but leaves unknown keys out instead of refusing them. `unknownKeys` reports them. */
export function openObject<T>(shape: Shape<T>): Schema<T> {
  const closed = object(shape);
  const known = (given: object) => Object.entries(given).filter(([key]) => Object.hasOwn(shape, key));
  return (value, path, problems) => closed(isRecord(value) ? Object.fromEntries(known(value)) : value, path, problems);
}

/** A warning for each key of `given` that `shape` lacks. */
export function unknownKeys(given: unknown, shape: object, path: string): string[] {
  const known = Object.keys(shape);
  return Object.entries(isRecord(given) ? given : {})
    .filter(([key, value]) => value !== undefined && !known.includes(key))
    .map(([key]) => `${path}.${key} is ignored; ${suggest(key, known)}`);
}

/** A whole number up to `max`, which stands for any larger one. NaN, as from an unset environment variable, is unset. */
export function upTo(max: number): Schema<number | undefined> {
  const whole = optional(integer(0, max));
  return (value, path, problems) => {
    if (Number.isNaN(value)) return undefined;
    return whole(typeof value === 'number' ? Math.min(Math.ceil(value), max) : value, path, problems);
  };
}

const fraction = convert('a number of at least 0', (value) => {
  const number = typeof value === 'string' ? Number(value) : value;
  return typeof number === 'number' && number >= 0 ? number : undefined;
});

/** As `upTo`, but keeps a fraction. */
export function secondsUpTo(max: number): Schema<number | undefined> {
  return (value, path, problems) =>
    value === undefined || value === null || Number.isNaN(value)
      ? undefined
      : Math.min(fraction(value, path, problems), max);
}

/** For an option that may be anything, since nothing depends on it. */
export const noEffect = (): undefined => undefined;
