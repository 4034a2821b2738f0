import { parseArgs } from 'node:util';
import { suggest } from '../core/schema.js';
import { usageError } from './exit.js';
import { COMMANDS, GROUPS, optionOf, OPTIONS, type OptionName, type Values } from './options.js';

export interface Invocation {
  /** Such as `dead list`. With `--help` or `--version` it may be a group's name alone, or empty. */
  readonly command: string;
  readonly operand: string | undefined;
  readonly values: Values;
}

const NAMES = Object.keys(OPTIONS) as OptionName[];
const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1e3, m: 60e3, h: 3600e3, d: 86_400e3 };

/** An error quotes only what looks like a command or an option, since any other word may be a stray password. */
export function readArguments(args: string[]): Invocation {
  const options = Object.fromEntries(
    NAMES.map((name) => {
      const { value, short } = optionOf(name);
      return [name, { type: value ? ('string' as const) : ('boolean' as const), ...(short && { short }) }];
    }),
  );
  // Not strict: its errors would quote what was typed.
  const { tokens, positionals } = parseArgs({ args, options, strict: false, tokens: true });
  const given = new Map<OptionName, string | true>();
  for (const token of tokens) {
    if (token.kind !== 'option') continue;
    const name = choice(token.name, NAMES, 'option', '--');
    if (given.has(name)) throw usageError(`--${name} is given twice`);
    given.set(name, valueOf(name, token.value, token.inlineValue));
  }
  const values = Object.fromEntries(given) as Values;

  const [group, verb, operand, ...surplus] = positionals as (string | undefined)[];
  const command = commandOf(group, verb);
  if (values.help ?? values.version) return { command, operand, values };
  if (group === undefined || verb === undefined) throw usageError(`Give a command: ${commandsIn(command).join(', ')}`);
  if (surplus.length > 0) throw usageError(`${command} takes one operand, ${GROUPS[group].operand}`);
  const foreign = [...given.keys()].find((name) => !COMMANDS[command].options.includes(name));
  if (foreign) throw usageError(`${command} has no --${foreign}`);
  return { command, operand, values };
}

/** An unset shell variable gives an empty value or none, and a filter without one would choose every message. */
function valueOf(name: OptionName, value: string | undefined, inline: boolean | undefined): string | true {
  if (optionOf(name).value === undefined) {
    if (value !== undefined) throw usageError(`--${name} takes no value`);
    return true;
  }
  if (!value) throw usageError(`--${name} needs a value`);
  if (!inline && value.startsWith('-'))
    throw usageError(`--${name} needs a value; for one with a leading dash, write --${name}=-…`);
  return value;
}

function commandOf(group: string | undefined, verb: string | undefined): string {
  if (group === undefined) return '';
  choice(group, Object.keys(GROUPS), 'command');
  if (verb === undefined) return group;
  const verbs = commandsIn(group).map((name) => name.slice(group.length + 1));
  return `${group} ${choice(verb, verbs, 'command')}`;
}

function commandsIn(group: string): string[] {
  return Object.keys(COMMANDS).filter((name) => name.startsWith(group));
}

export function choice<T extends string>(word: string, known: readonly T[], what: string, prefix = ''): T {
  if (known.includes(word as T)) return word as T;
  const quoted = /^[a-z-]{1,24}$/i.test(word) ? ` '${prefix}${word}'` : '';
  const names = known.map((name) => prefix + name);
  throw usageError(`Unknown ${what}${quoted}; ${suggest(prefix + word, names)}`);
}

export function durationMs(values: Values, name: 'older-than' | 'newer-than' | 'load-timeout'): number | undefined {
  const text = values[name];
  if (text === undefined) return undefined;
  const [, amount, unit] = /^(\d+(?:\.\d+)?)(ms|[smhd])$/.exec(text) ?? [];
  const ms = Math.round(Number(amount) * UNIT_MS[unit]);
  if (!Number.isSafeInteger(ms)) throw usageError(`--${name} needs a number and a unit, such as 30s, 15m, 2h or 7d`);
  return ms;
}
