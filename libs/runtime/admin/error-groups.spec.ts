import { ErrorGroups, groupIdOf } from './error-groups.js';

const failure = (error: string, more = {}) =>
  ({ reason: 'failed', handler: 'A.b', error, failedAt: undefined, ...more }) as const;

function groupsOf(failures: ReturnType<typeof failure>[]) {
  const groups = new ErrorGroups();
  for (const one of failures) groups.add(one);
  return groups.groups;
}

describe('error groups', () => {
  it.each([
    ['No order 3f2b8c1e-9d4a-4b6f-8a2e-1c5d7e9f0a3b', 'No order deadbeef-aaaa-4bbb-8ccc-ddddeeeeffff', 'No order *'],
    ['connect ECONNREFUSED 10.0.0.7:5432', 'connect ECONNREFUSED 10.0.0.12:5432', 'connect ECONNREFUSED *'],
    ['Expired at 2026-03-01T09:30:00.000Z.', 'Expired at 2026-03-02T10:00:00+01:00.', 'Expired at *.'],
    ['Balance -12.50 is below 0', 'Balance 3 is below 0', 'Balance * is below 0'],
    ['Key (email)=(ann@example.com) exists', 'Key (email)=(bo@example.org) exists', 'Key (email)=(*) exists'],
    [`No such customer: 'cus_NffrFeUfNV'`, `No such customer: 'cus_9s6XKzkNRi'`, `No such customer: '*'`],
    ['GET /orders/17/items failed', 'GET /orders/204/items failed', 'GET /orders/*/items failed'],
  ])('join "%s" and "%s"', (one, other, error) => {
    const id = groupIdOf(failure(other));
    expect(groupsOf([failure(one), failure(other)])).toMatchObject([{ id, error, count: 2 }]);
  });

  it('keep other words, reasons and handlers apart', () => {
    const errors = ['read ECONNRESET', 'read ETIMEDOUT', 'no user_name', 'no user_email'].map((error) =>
      failure(error),
    );
    const others = [{ reason: 'invalid' }, { handler: 'A.c' }].map((more) => failure('read ECONNRESET', more));

    expect(new Set(groupsOf([...errors, ...others]).map(({ id }) => id)).size).toBe(6);
  });

  it('are bounded, and still count every message', () => {
    const word = (n: number) => String(n).replace(/\d/g, (digit) => 'klmnopqrst'[Number(digit)]);

    const groups = groupsOf(Array.from({ length: 10_050 }, (_, n) => failure(word(n))));

    expect([groups.length, groups[0]]).toMatchObject([10_001, { id: undefined, error: '(other errors)', count: 50 }]);
  });
});
