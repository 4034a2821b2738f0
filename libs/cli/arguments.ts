import { parseArgs } from 'node:util';
import { suggest } from '../core/schema.js';
import { usageError } from './exit.js';
import {
  COMMAND_GROUPS,
  COMMANDS,
  operandsOf,
  optionDefinition,
  OPTIONS,
  type OptionName,
  type OptionValues,
} from './options.js';

export interface Invocation {
  /** Such as `dead list`. With `--help` or `--version`, it may also be just a group's name, or empty. */
  readonly command: string;
  readonly operand: string | undefined;
  readonly secondOperand?: string;
  readonly values: OptionValues;
}

const OPTION_NAMES = Object.keys(OPTIONS) as OptionName[];
const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1e3, m: 60e3, h: 3600e3, d: 86_400e3 };

/** Error messages quote only words that look like a command or an option, since any other word may be a password. */
export function parseCommandLine(args: string[]): Invocation {
  const options = Object.fromEntries(
    OPTION_NAMES.map((name) => {
      const { value, short } = optionDefinition(name);
      return [name, { type: value ? ('string' as const) : ('boolean' as const), ...(short && { short }) }];
    }),
  );
  // Strict mode is off because its errors would quote the user's input.
  const { tokens, positionals } = parseArgs({ args, options, strict: false, tokens: true });
  const givenOptions = new Map<OptionName, string | true>();
  for (const token of tokens) {
    if (token.kind !== 'option') continue;
    const name = parseChoice(token.name, OPTION_NAMES, 'option', '--');
    if (givenOptions.has(name)) throw usageError(`--${name} is given twice`);
    givenOptions.set(name, parseOptionValue(name, token.value, token.inlineValue));
  }
  const values = Object.fromEntries(givenOptions) as OptionValues;

  const command = resolveCommand(positionals.at(0), positionals.at(1));
  const operands = positionals.slice(command.split(' ').length);
  const invocation = { command, operand: operands.at(0), secondOperand: operands.at(1), values };
  if (values.help ?? values.version) return invocation;
  if (!Object.hasOwn(COMMANDS, command)) throw usageError(`Give a command: ${commandsIn(command).join(', ')}`);
  const expected = operandsOf(command);
  if (operands.length > expected.length) {
    const amount = ['no operand', 'one operand', 'two operands'][expected.length];
    throw usageError([`${command} takes ${amount}`, ...expected].join(', '));
  }
  const unsupportedOption = [...givenOptions.keys()].find((name) => !COMMANDS[command].options.includes(name));
  if (unsupportedOption) throw usageError(`${command} has no --${unsupportedOption}`);
  return invocation;
}

/**
 * Refuses an empty or missing value. An unset shell variable produces one, and a filter without a value would select
 * every message.
 */
function parseOptionValue(name: OptionName, value: string | undefined, inline: boolean | undefined): string | true {
  if (optionDefinition(name).value === undefined) {
    if (value !== undefined) throw usageError(`--${name} takes no value`);
    return true;
  }
  if (!value) throw usageError(`--${name} needs a value`);
  if (!inline && value.startsWith('-'))
    throw usageError(`--${name} needs a value; for one with a leading dash, write --${name}=-…`);
  return value;
}

function resolveCommand(group: string | undefined, subcommand: string | undefined): string {
  if (group === undefined) return '';
  parseChoice(group, Object.keys(COMMAND_GROUPS), 'command');
  if (subcommand === undefined || Object.hasOwn(COMMANDS, group)) return group;
  const subcommands = commandsIn(group).map((name) => name.slice(group.length + 1));
  return `${group} ${parseChoice(subcommand, subcommands, 'command')}`;
}

function commandsIn(group: string): string[] {
  return Object.keys(COMMANDS).filter((name) => name.startsWith(group));
}

export function parseChoice<T extends string>(word: string, choices: readonly T[], kind: string, prefix = ''): T {
  if (choices.includes(word as T)) return word as T;
  const quoted = /^[a-z-]{1,24}$/i.test(word) ? ` '${prefix}${word}'` : '';
  const names = choices.map((name) => prefix + name);
  throw usageError(`Unknown ${kind}${quoted}; ${suggest(prefix + word, names)}`);
}

export function parseDurationMs(
  values: OptionValues,
  name: 'older-than' | 'newer-than' | 'load-timeout' | 'idle' | 'timeout',
): number | undefined {
  const text = values[name];
  if (text === undefined) return undefined;
  const [, amount, unit] = /^(\d+(?:\.\d+)?)(ms|[smhd])$/.exec(text) ?? [];
  const ms = Math.round(Number(amount) * UNIT_MS[unit]);
  if (!Number.isSafeInteger(ms)) throw usageError(`--${name} needs a number and a unit, such as 30s, 15m, 2h or 7d`);
  return ms;
}
