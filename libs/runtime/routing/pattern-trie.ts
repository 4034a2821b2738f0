import { MANY, ONE, type Pattern } from './pattern.js';

/** Finds the patterns that match a key, at a cost that doesn't grow with their number. */
export class PatternTrie<T> {
  readonly #values: T[] = [];
  #words: Map<string, PatternTrie<T>> | undefined;
  #one: PatternTrie<T> | undefined;
  #many: PatternTrie<T> | undefined;

  add(pattern: Pattern, value: T, from = 0): void {
    if (from === pattern.length) this.#values.push(value);
    else this.#child(pattern[from]).add(pattern, value, from + 1);
  }

  /** Appends what matches to `found`. A pattern with several `#` can match in several ways, and is appended for each. */
  collect(key: string, found: T[]): void {
    this.#walk(key, key === '' ? 1 : 0, found);
  }

  /** `at` is where the next word starts; it is past the key's end when no word is left. */
  #walk(key: string, at: number, found: T[]): void {
    if (this.#many !== undefined) this.#many.#walkAfterMany(key, at, found);
    if (at > key.length) {
      for (const value of this.#values) found.push(value);
    } else if (this.#words !== undefined || this.#one !== undefined) {
      const end = endOfWord(key, at);
      const child = this.#words?.get(key.slice(at, end));
      if (child !== undefined) child.#walk(key, end + 1, found);
      if (this.#one !== undefined) this.#one.#walk(key, end + 1, found);
    }
  }

  #walkAfterMany(key: string, at: number, found: T[]): void {
    const isLeaf = this.#words === undefined && this.#one === undefined && this.#many === undefined;
    if (!isLeaf) for (; at <= key.length; at = endOfWord(key, at) + 1) this.#walk(key, at, found);
    this.#walk(key, key.length + 1, found);
  }

  #child(token: Pattern[number]): PatternTrie<T> {
    if (token === ONE) return (this.#one ??= new PatternTrie());
    if (token === MANY) return (this.#many ??= new PatternTrie());
    this.#words ??= new Map();
    let child = this.#words.get(token);
    if (child === undefined) this.#words.set(token, (child = new PatternTrie()));
    return child;
  }
}

function endOfWord(key: string, at: number): number {
  const dot = key.indexOf('.', at);
  return dot < 0 ? key.length : dot;
}
