/** The titles of the rules that can't apply to a driver, under the reason why. */
export type Exemptions = Readonly<Record<string, readonly string[]>>;

/** An `it` that skips the exempt rules, and shows the reason. It adds a test that each exemption names a rule. */
export function exempting(exemptions: Exemptions | undefined): jest.It {
  if (exemptions === undefined) return it;
  const reasons = new Map(Object.entries(exemptions).flatMap(([why, titles]) => titles.map((title) => [title, why])));
  const unused = new Set(reasons.keys());
  it('is exempt only from rules that exist', () => expect([...unused]).toEqual([]));

  const define = (variantOf: (base: jest.It) => (title: string, body: any) => void) => (title: string, body: any) => {
    unused.delete(title);
    if (reasons.has(title)) variantOf(it.skip)(`${title} [${reasons.get(title)}]`, body);
    else variantOf(it)(title, body);
  };
  const each = (table: any) => define((base) => base.each(table));
  return Object.assign(
    define((base) => base),
    { each },
  ) as jest.It;
}
