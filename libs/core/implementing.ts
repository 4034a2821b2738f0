import { convert } from './schema.js';

/** Takes an object as it is, since it may be a class instance whose methods need their `this`. */
export function implementing<T>(...methods: (keyof T & string)[]) {
  return convert(`an object with ${methods.map((method) => `${method}()`).join(' and ')}`, (value) =>
    methods.every((method) => typeof (value as T | undefined)?.[method] === 'function') ? (value as T) : undefined,
  );
}
