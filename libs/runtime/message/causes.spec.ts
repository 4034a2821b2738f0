import { causeLinesOf, codeOf, describeWithCauses } from './causes.js';

const coded = (message: string, code: unknown, cause?: unknown) =>
  Object.assign(new Error(message, { cause }), { code });

it("lists a chain of causes and an AggregateError's members, outermost first", () => {
  const both = new AggregateError([coded('connect ::1', 'ECONNREFUSED'), coded('two\nlines', 14, 'a string')]);
  expect(causeLinesOf(new TypeError('fetch failed', { cause: both }))).toEqual([
    'AggregateError',
    'Error [ECONNREFUSED]: connect ::1',
    'Error [14]: two lines',
    'a string',
  ]);
});

it('lists both errors of a failed disposal', () => {
  const error = { name: 'SuppressedError', error: new Error('close'), suppressed: new Error('work') };
  expect(causeLinesOf(error)).toEqual(['Error: close', 'Error: work']);
});

it('keeps the root cause of a long chain, within a bound', () => {
  let error = coded('root', 'ENOSPC');
  for (let depth = 0; depth < 200; depth++) error = coded(`${depth} ${'x'.repeat(5_000)}`, undefined, error);
  const lines = causeLinesOf(error);
  expect([lines.length, lines.at(-1)]).toEqual([10, 'Error [ENOSPC]: root']);
  expect(lines.join().length).toBeLessThan(6_000);
});

it('prints no object', () => {
  const request = { headers: { authorization: 'secret' } };
  const causes = [request, { message: request, code: request, name: request }, () => 'secret', [request]];
  expect(causeLinesOf(new AggregateError(causes))).toEqual([]);
  expect(codeOf({ code: request })).toBeUndefined();
});

it('tells a log only what the message leaves out', () => {
  expect(describeWithCauses(coded('save: disk full', 'E1', new Error('disk full')))).toBe('save: disk full [E1]');
  expect(describeWithCauses(coded('read EIO', 'EIO', coded('read', 'E2')))).toBe(
    'read EIO; caused by Error [E2]: read',
  );
});
