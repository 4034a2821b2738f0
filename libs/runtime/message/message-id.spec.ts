import { newMessageId } from './message-id.js';

it('makes message ids that are distinct version 4 UUIDs', () => {
  const ids = Array.from({ length: 10_000 }, newMessageId);
  expect(new Set(ids).size).toBe(ids.length);
  expect(ids.filter((id) => !/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(id))).toEqual([]);
});
