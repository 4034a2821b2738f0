import fc from 'fast-check';
import { indented } from '../../libs/console/page/lib/json.js';

describe(`the page's JSON layout`, () => {
  it('is that of JSON.stringify', () => {
    const agrees = (value: unknown) => indented(JSON.stringify(value)) === JSON.stringify(value, null, 2);
    fc.assert(fc.property(fc.jsonValue({ maxDepth: 6, stringUnit: 'binary' }), agrees), { seed: 1, numRuns: 300 });
  });

  it('keeps numbers and repeated keys as they were written', () => {
    expect(indented('{"2":1.0,"1":9007199254740993,"1":[ ]}')).toBe(
      '{\n  "2": 1.0,\n  "1": 9007199254740993,\n  "1": []\n}',
    );
  });
});
