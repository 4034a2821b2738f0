import fc from 'fast-check';
import { PatternTrie } from './pattern-trie.js';
import { align, compareKeys, paramReader, parsePattern, surelyDisjoint, wordsOf } from './pattern.js';

function matches([token, ...pattern]: string[], words: string[]): boolean {
  if (token === undefined) return words.length === 0;
  if (token === '#')
    return matches(pattern, words) || (words.length > 0 && matches([token, ...pattern], words.slice(1)));
  return words.length > 0 && (token === '*' || token === words[0]) && matches(pattern, words.slice(1));
}

const dotted = (words: string[], maxLength: number) =>
  fc.array(fc.constantFrom(...words), { maxLength }).map((parts) => parts.join('.'));
const pattern = dotted(['a', 'b', '', '*', '#'], 5);
const key = dotted(['a', 'b', 'c', ''], 6);
const SEEDED = { seed: 7, numRuns: 2_000 };

describe('topic patterns', () => {
  it('are found by the trie exactly where they match', () => {
    const property = fc.property(fc.array(pattern), key, (patterns, routingKey) => {
      const trie = new PatternTrie<string>();
      for (const one of patterns) trie.add(parsePattern(one), one);
      const found: string[] = [];
      trie.collect(routingKey, found);
      expect(new Set(found)).toEqual(new Set(patterns.filter((one) => matches(wordsOf(one), wordsOf(routingKey)))));
    });
    fc.assert(property, SEEDED);
  });

  it('align exactly where they match, each token with words that it takes', () => {
    const property = fc.property(pattern, key, (one, routingKey) => {
      const words = wordsOf(routingKey);
      const starts = align(parsePattern(one), words);
      if (starts === undefined) return !matches(wordsOf(one), words);
      const taken = wordsOf(one).map((_, index) => words.slice(starts[index], starts[index + 1]));
      return (
        taken.flat().length === words.length && wordsOf(one).every((token, index) => matches([token], taken[index]))
      );
    });
    fc.assert(property, SEEDED);
  });

  it('compare as trying every key does', () => {
    const keys: string[][] = [[]];
    for (const words of keys) if (words.length < 6) keys.push(...['a', 'b', 'c'].map((word) => [...words, word]));
    const short = dotted(['a', 'b', '*', '#'], 3);
    const property = fc.property(short, short, (first, second) => {
      const [a, b] = [first, second].map(wordsOf);
      const kinds = new Set(keys.map((words) => `${matches(a, words)} ${matches(b, words)}`));
      const overlap = {
        both: kinds.has('true true'),
        onlyFirst: kinds.has('true false'),
        onlySecond: kinds.has('false true'),
      };
      expect(compareKeys([parsePattern(first)], [parsePattern(second)])).toEqual(overlap);
      expect(overlap.both && surelyDisjoint(parsePattern(first), parsePattern(second))).toBe(false);
    });
    fc.assert(property, { seed: 7, numRuns: 300 });
  });

  it.each([
    ['truck.{id}.{kind}', 'truck.7.gps', { id: '7', kind: 'gps' }],
    ['#.{last}', 'a.b.c', { last: 'c' }],
    ['#.x.{next}.#', 'a.x.b.x.c', { next: 'b' }],
    ['a.{empty}', 'a.', { empty: '' }],
    ['a.{id}', 'b.1', {}],
  ])('read the params of %s from %s', (binding, routingKey, params) => {
    expect(paramReader(binding)(routingKey)).toEqual(params);
  });
});
