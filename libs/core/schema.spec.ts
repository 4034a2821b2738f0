import * as is from './schema.js';

function problemsOf(schema: is.Schema<unknown>, value: unknown, path = 'option'): string[] {
  const problems: string[] = [];
  schema(value, path, problems);
  return problems;
}

const read = <T>(schema: is.Schema<T>, value: unknown) => is.parse(schema, value, 'Bad options');

describe('parse', () => {
  const schema = is.object({ url: is.text, prefetch: is.integer(1) });

  it('puts one problem on the line of its subject', () => {
    expect(() => read(schema, { url: 5, prefetch: 1 })).toThrow(
      expect.objectContaining({ code: 'CONFIG_INVALID', message: 'Bad options: url must be a string, not 5' }),
    );
  });

  it('lists several problems together', () => {
    expect(() => read(schema, { prefetch: 0 })).toThrow(
      'Bad options:\n- url must be a string, not undefined\n- prefetch must be a whole number of at least 1, not 0',
    );
  });

  it('names the whole when that is wrong', () => {
    expect(() => read(schema, null)).toThrow('Bad options: the options must be an object, not null');
  });
});

describe('refuse', () => {
  it('says a repeated problem once', () => {
    expect(() => is.refuse('Bad', ['same', 'same'])).toThrow(/^Bad: same$/);
  });

  it('passes when there are none', () => {
    expect(() => is.refuse('Bad', [])).not.toThrow();
  });
});

describe('a wrong value', () => {
  it.each([
    ['ten', "'ten'"],
    [1.5, '1.5'],
    [true, 'true'],
    ['', 'an empty string'],
    [[], 'an empty array'],
    [[1], 'an array'],
    [{ password: 'hunter2' }, 'an object'],
    ['amqp://u:hunter2@host', 'a string'],
    ['a'.repeat(25), 'a string'],
  ])('%j is shown as %s', (value, shown) => {
    expect(problemsOf(is.integer(0, 9), value)).toEqual([`option must be a whole number from 0 to 9, not ${shown}`]);
  });

  it('is never shown where it may be a secret', () => {
    expect(problemsOf(is.secret, 123456)).toEqual(['option must be a string, not a number']);
    expect(problemsOf(is.callback(), 'hunter2')).toEqual(['option must be a function, not a string']);
    expect(problemsOf(is.object({}), 'hunter2')).toEqual(['option must be an object, not a string']);
  });
});

describe('scalars', () => {
  const small = is.integer(-1, 10);
  const choice = is.oneOf('auto', 'manual');
  const schemas = { small, choice, ...is };

  it.each([
    ['boolean', false, false],
    ['boolean', ' TRUE ', true],
    ['boolean', '1', true],
    ['boolean', 'false', false],
    ['boolean', '0', false],
    ['small', 0, 0],
    ['small', 10, 10],
    ['small', ' -1 ', -1],
    ['timeoutMs', '2147483647', is.MAX_TIMER_MS],
    ['text', '', ''],
    ['secret', 'hunter2', 'hunter2'],
    ['choice', 'manual', 'manual'],
  ] as const)('%s reads %j as %j', (name, value, expected) => {
    expect(read<unknown>(schemas[name], value)).toBe(expected);
  });

  it.each([
    ['boolean', ['yes', '', 'truer', 1, null]],
    ['small', [-2, 11, 0.5, NaN, Infinity, '', ' ', '1e1', '0x1', '5s', true, 1n]],
    ['timeoutMs', [0, is.MAX_TIMER_MS + 1]],
    ['text', [1, undefined, ['a']]],
    ['table', [[], null, new Date(), new Map(), 'a']],
  ] as const)('%s refuses what it cannot read', (name, values) => {
    expect([...values].filter((value) => problemsOf(schemas[name], value).length !== 1)).toEqual([]);
  });

  it('lists the choices', () => {
    expect(problemsOf(choice, 'Auto')).toEqual(["option must be one of 'auto', 'manual', not 'Auto'"]);
  });

  it('hands a function back', () => {
    expect(read(is.callback(), Math.abs)).toBe(Math.abs);
  });
});

describe('composites', () => {
  it('optional takes null and undefined as unset, and checks the rest', () => {
    const schema = is.optional(is.integer(0));

    expect([null, undefined, '0'].map((value) => read(schema, value))).toEqual([undefined, undefined, 0]);
    expect(problemsOf(schema, '')).toHaveLength(1);
  });

  it('either checks by the form that was given', () => {
    const schema = is.either<string | string[]>((value) => (Array.isArray(value) ? is.array(is.text) : is.text));

    expect([read(schema, 'a'), read(schema, ['a'])]).toEqual(['a', ['a']]);
    expect(problemsOf(schema, [1])).toEqual(['option[0] must be a string, not 1']);
  });

  const nested = is.object({ handlers: is.record(is.object({ delaysMs: is.array(is.timeoutMs) })) });

  it('convert at any depth, and leave their input alone', () => {
    const input = { handlers: { billing: { delaysMs: ['5', 6] } } };

    expect(read(nested, input)).toEqual({ handlers: { billing: { delaysMs: [5, 6] } } });
    expect(input.handlers.billing.delaysMs).toEqual(['5', 6]);
  });

  it('give every problem its path, and go no deeper into a wrong container', () => {
    const handlers = { a: { delaysMs: [1, 'soon'] }, b: { delaysMs: 5 }, c: [] };

    expect(problemsOf(nested, { handlers }, '').map((problem) => problem.split(' must ')[0])).toEqual([
      'handlers.a.delaysMs[1]',
      'handlers.b.delaysMs',
      'handlers.c',
    ]);
    expect(problemsOf(nested, { handlers: 'all' }, '')).toEqual(["handlers must be an object, not 'all'"]);
  });
});

describe('object', () => {
  const schema = is.object<{ prefetch?: number; url?: string }>(
    { prefetch: is.optional(is.integer(1)), url: is.optional(is.text) },
    { noAck: 'use the client' },
  );

  it('leaves unset keys out, so that the result can be spread over defaults', () => {
    expect(read(schema, { prefetch: null, url: undefined, unknown: undefined })).toStrictEqual({});
  });

  it('takes an instance of a configuration class', () => {
    class Settings {
      url = 'amqp://host';
    }

    expect(read(schema, new Settings())).toStrictEqual({ url: 'amqp://host' });
  });

  it.each([
    ['prefech', 'did you mean prefetch?'],
    ['PREFETCH', 'did you mean prefetch?'],
    ['prefetchCount', 'did you mean prefetch?'],
    ['uri', 'did you mean url?'],
    ['noAck', 'use the client'],
    ['colour', 'choose from prefetch, url'],
    ['constructor', 'choose from prefetch, url'],
  ])('refuses the key %s with "%s"', (key, hint) => {
    expect(problemsOf(schema, { [key]: 1 })).toEqual([`option.${key} is not an option; ${hint}`]);
  });

  it('says so when there is nothing to choose from', () => {
    expect(is.suggest('any', [])).toBe('there are none');
  });
});
