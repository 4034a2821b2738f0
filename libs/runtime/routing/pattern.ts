/** Topic patterns: reading them, matching keys, and comparing them with one another. */

export const ONE = Symbol('*');
export const MANY = Symbol('#');

export type Token = string | typeof ONE | typeof MANY;
export type Pattern = readonly Token[];

const PARAM = /^\{([A-Za-z_$][\w$-]*)\}$/;

/** As in RabbitMQ, the empty key has no words, while `a..b` has an empty one. */
export function wordsOf(key: string): string[] {
  return key === '' ? [] : key.split('.');
}

/** The name in a word such as `{id}`. */
export function paramOf(word: string): string | undefined {
  return PARAM.exec(word)?.[1];
}

/** The key to bind for one that holds params. */
export function withoutParams(key: string): string {
  return wordsOf(key)
    .map((word) => (paramOf(word) ? '*' : word))
    .join('.');
}

export function parsePattern(key: string): Pattern {
  return wordsOf(withoutParams(key)).map((word) => (word === '*' ? ONE : word === '#' ? MANY : word));
}

/** For each token, the index of the first word that it takes; `undefined` if the words don't match. */
export function align(pattern: Pattern, words: readonly string[]): number[] | undefined {
  const starts: number[] = [];
  let token = 0;
  let word = 0;
  // On a mismatch the latest `#` takes one more word. Earlier ones never need to, so this stays quadratic.
  let many = -1;
  let manyEnd = 0;
  while (word < words.length || token < pattern.length) {
    if (token < pattern.length) starts[token] = word;
    if (pattern[token] === MANY) {
      many = token++;
      manyEnd = word;
    } else if (word < words.length && (pattern[token] === ONE || pattern[token] === words[word])) {
      token++;
      word++;
    } else if (many >= 0 && manyEnd < words.length) {
      token = many + 1;
      word = ++manyEnd;
    } else {
      return undefined;
    }
  }
  return starts;
}

/** A function from a routing key to the values of `key`'s params. */
export function paramReader(key: string): (routingKey: string) => Record<string, string> {
  const pattern = parsePattern(key);
  const params = wordsOf(key).flatMap((word, index) => {
    const name = paramOf(word);
    return name ? [{ name, index }] : [];
  });
  return (routingKey) => {
    const words = wordsOf(routingKey);
    const starts = params.length > 0 ? align(pattern, words) : undefined;
    return starts ? Object.fromEntries(params.map(({ name, index }) => [name, words[starts[index]]])) : {};
  };
}

/** Which kinds of key exist, given two sets of keys. */
export interface Overlap {
  both: boolean;
  onlyFirst: boolean;
  onlySecond: boolean;
}

/**
 * Compares the keys that match all of `first` with those that match all of `second`. It runs the patterns side by side
 * as automata over the words that they name plus one that they don't, and notes which accept in each reachable state.
 */
export function compareKeys(first: readonly Pattern[], second: readonly Pattern[]): Overlap {
  const patterns = [...first, ...second];
  const alphabet = new Set<Token>([ONE, ...patterns.flat().filter((token) => token !== MANY)]);
  const overlap = { both: false, onlyFirst: false, onlySecond: false };
  const start = patterns.map((pattern) => skipMany(pattern, [0]));
  const states = new Map([[start.join('|'), start]]);
  for (const state of states.values()) {
    const accepts = state.map((positions, index) => positions.includes(patterns[index].length));
    const inFirst = accepts.slice(0, first.length).every(Boolean);
    const inSecond = accepts.slice(first.length).every(Boolean);
    if (inFirst || inSecond) overlap[inFirst && inSecond ? 'both' : inFirst ? 'onlyFirst' : 'onlySecond'] = true;
    for (const word of alphabet) {
      const next = state.map((positions, index) => step(patterns[index], positions, word));
      const id = next.join('|');
      if (!states.has(id)) states.set(id, next);
    }
  }
  return overlap;
}

function step(pattern: Pattern, positions: readonly number[], word: Token): number[] {
  const moved = positions.flatMap((position) => {
    if (pattern[position] === MANY) return [position];
    return pattern[position] === ONE || pattern[position] === word ? [position + 1] : [];
  });
  return skipMany(pattern, moved);
}

/** A `#` may take no word, so being at one is also being past it. */
function skipMany(pattern: Pattern, positions: readonly number[]): number[] {
  const all = new Set(positions);
  for (const position of all) if (pattern[position] === MANY) all.add(position + 1);
  return [...all].sort((a, b) => a - b);
}

/** A cheap test that settles most pairs: two different words at the same distance from the start or the end. */
export function surelyDisjoint(a: Pattern, b: Pattern): boolean {
  const shared = Math.min(a.length, b.length);
  for (const fromEnd of [false, true]) {
    for (let i = 0; i < shared; i++) {
      const x = a[fromEnd ? a.length - 1 - i : i];
      const y = b[fromEnd ? b.length - 1 - i : i];
      if (x === MANY || y === MANY) break;
      if (x !== y && x !== ONE && y !== ONE) return true;
    }
  }
  return false;
}
