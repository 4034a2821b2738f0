import { COMMANDS, GROUPS, optionOf, type OptionName } from './options.js';

const EXIT_CODES = [
  'Exit codes: 0 done, 1 the topology differs, 2 wrong usage, 3 the module failed to load,',
  '4 the broker failed or refused, 5 not confirmed, 70 unexpected, 130 or 143 interrupted',
];

/** For a command, a group of them, or with the empty string for all. */
export function helpFor(topic: string): string[] {
  const commands = Object.entries(COMMANDS).filter(([name]) => name.startsWith(topic));
  const groups = Object.entries(GROUPS).filter(([name]) => topic === '' || topic.startsWith(name));
  const options = topic === '' ? (['url', 'json', 'version'] as const) : commands.flatMap(([, { options }]) => options);
  const operandOf = (command: string) => GROUPS[command.split(' ')[0]].operand;
  return [
    'Usage: nestjs-amqp-kit <command> [options]',
    ...section(
      'Commands',
      commands.map(([name, { help }]) => [`${name} ${operandOf(name)}`, help]),
    ),
    ...section(
      'Operands',
      groups.map(([, { operand, help }]) => [operand, help]),
    ),
    ...section('Options', [...new Set<OptionName>([...options, 'help'])].map(optionRow)),
    '',
    ...EXIT_CODES,
  ];
}

function optionRow(name: OptionName): string[] {
  const { short, value, help } = optionOf(name);
  return [`${short ? `-${short}, ` : ''}--${name}${value ? ` <${value}>` : ''}`, help];
}

function section(title: string, rows: readonly string[][]): string[] {
  const width = Math.max(...rows.map(([left]) => left.length));
  return ['', `${title}:`, ...rows.map(([left, right]) => `  ${left.padEnd(width)}  ${right}`)];
}
