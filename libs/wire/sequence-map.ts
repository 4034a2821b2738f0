const FIRST_CAPACITY = 8;

/**
 * A map for keys that count up and mostly leave in order, such as delivery tags. A `Map` under that churn hashes every
 * key and rebuilds its table again and again; this is a ring. An entry that stays while the ring comes round moves
 * aside, so that one straggler can't make it grow.
 */
export class SequenceMap<T extends object> {
  size = 0;

  #keys = new Array<number>(FIRST_CAPACITY).fill(-1);
  #values = new Array<T | undefined>(FIRST_CAPACITY).fill(undefined);
  readonly #stragglers = new Map<number, T>();

  /** `key` is a whole number that isn't in the map. */
  add(key: number, value: T): void {
    if (++this.size * 2 > this.#keys.length) this.#grow();
    this.#place(key, value);
  }

  get(key: number): T | undefined {
    const slot = key & (this.#keys.length - 1);
    if (this.#keys[slot] === key) return this.#values[slot];
    return this.#stragglers.size === 0 ? undefined : this.#stragglers.get(key);
  }

  /** Removes and returns it. */
  take(key: number): T | undefined {
    const value = this.get(key);
    if (value === undefined) return undefined;
    const slot = key & (this.#keys.length - 1);
    if (this.#keys[slot] === key) {
      this.#keys[slot] = -1;
      this.#values[slot] = undefined;
    } else {
      this.#stragglers.delete(key);
    }
    this.size--;
    return value;
  }

  #place(key: number, value: T): void {
    const slot = key & (this.#keys.length - 1);
    const occupant = this.#values[slot];
    if (occupant !== undefined) this.#stragglers.set(this.#keys[slot], occupant);
    this.#keys[slot] = key;
    this.#values[slot] = value;
  }

  #grow(): void {
    const [keys, values] = [this.#keys, this.#values];
    this.#keys = new Array<number>(keys.length * 2).fill(-1);
    this.#values = new Array<T | undefined>(keys.length * 2).fill(undefined);
    values.forEach((value, slot) => value && this.#place(keys[slot], value));
  }
}
