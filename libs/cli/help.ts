import { COMMANDS, OPERAND_HELP, operandsOf, optionDefinition, type OptionName } from './options.js';

const EXIT_CODES_HELP = [
  'Exit codes: 0 done, 1 the topology differs, 2 wrong usage, 3 the module failed to load,',
  '4 the broker or database failed or refused, 5 not confirmed, 6 a bad file, 70 unexpected,',
  '130 or 143 interrupted',
];

/** The help for one command, for a group of commands, or for all of them if `commandPrefix` is empty. */
export function helpFor(commandPrefix: string): string[] {
  const commands = Object.entries(COMMANDS).filter(([name]) => name.startsWith(commandPrefix));
  const operands = [...new Set(commands.flatMap(([name]) => operandsOf(name)))];
  const options =
    commandPrefix === '' ? (['url', 'json', 'version'] as const) : commands.flatMap(([, { options }]) => options);
  return [
    'Usage: nestjs-amqp-kit <command> [options]',
    ...section(
      'Commands',
      commands.map(([name, { help }]) => [[name, ...operandsOf(name)].join(' '), help]),
    ),
    ...section(
      'Operands',
      operands.map((operand) => [operand, OPERAND_HELP[operand]]),
    ),
    ...section('Options', [...new Set<OptionName>([...options, 'help'])].map(optionRow)),
    '',
    ...EXIT_CODES_HELP,
  ];
}

function optionRow(name: OptionName): string[] {
  const { short, value, help } = optionDefinition(name);
  return [`${short ? `-${short}, ` : ''}--${name}${value ? ` <${value}>` : ''}`, help];
}

function section(title: string, rows: readonly string[][]): string[] {
  if (rows.length === 0) return [];
  const width = Math.max(...rows.map(([left]) => left.length));
  return ['', `${title}:`, ...rows.map(([left, right]) => `  ${left.padEnd(width)}  ${right}`)];
}
