/** The commands, their options, and their `--help` texts. */

interface OptionDefinition {
  /** The placeholder for the option's value in the help. A boolean flag has none. */
  readonly value?: string;
  readonly short?: string;
  readonly help: string;
}

export const OPTIONS = {
  url: { value: 'url', help: `The broker. Default: AMQP_URL, or else the module's` },
  json: { help: 'Print JSON' },
  help: { short: 'h', help: 'Show help, also for each command' },
  version: { short: 'v', help: 'Show the version' },

  export: { value: 'name', help: `The module's export. Default: AppModule, the default one, or the only module` },
  bundle: { help: `[module] is a bundled app, which runs until its first start-up hook. Default: dist/main.js` },
  connection: { value: 'name', help: 'Only this connection. Default: all' },
  'load-timeout': { value: 'time', help: 'How long the module may take to load. Default: 60s' },
  'management-url': { value: 'url', help: `RabbitMQ's management API. Default: AMQP_MANAGEMENT_URL` },
  'accept-policy': {
    value: 'names',
    help: `Policies, separated by commas, that are noted and don't count as differences`,
  },
  format: { value: 'format', help: 'definitions (for RabbitMQ; the default), asyncapi or mermaid' },
  idle: { value: 'time', help: 'How long a queue must be idle before it is deleted. Default: 7s' },
  timeout: { value: 'time', help: `How long to wait for a queue that doesn't get idle. Default: 2m` },

  key: { value: 'pattern', help: 'With this routing key or topic pattern' },
  reason: { value: 'reason', help: 'failed, invalid, undecodable, refused, unmatched or redelivered' },
  error: { value: 'text', help: 'Whose error, its code or a cause contains this text' },
  handler: { value: 'name', help: 'Parked by this handler' },
  id: { value: 'id', help: 'With this message id' },
  group: { value: 'id', help: 'In this group of dead summary' },
  'older-than': { value: 'time', help: 'Parked at least this long ago, such as 30s, 15m, 2h or 7d' },
  'newer-than': { value: 'time', help: 'Parked less than this long ago' },
  limit: {
    value: 'count',
    help: `At most this many, oldest first, or 'all'. Default: 100 for list and status, else all`,
  },
  rate: { value: 'count', help: 'At most this many in a second' },
  output: { value: 'file', short: 'o', help: 'Write to this new file. Default: stdout' },
  'dry-run': { help: 'Show what would be done, and change nothing' },
  yes: { short: 'y', help: `Don't ask. Needed without a terminal` },

  'database-url': { value: 'url', help: 'The database. Default: DATABASE_URL' },
  schema: { value: 'name', help: `The schema of the outbox's tables. Default: amqp_kit` },
  all: { help: 'Every failed message' },

  queues: { value: 'names', help: 'Work queues, separated by commas, in place of a module' },
  port: { value: 'number', help: 'The port on 127.0.0.1. Default: any free one' },
  'read-only': { help: 'Refuse to replay and purge' },
} as const satisfies Record<string, OptionDefinition>;

export type OptionName = keyof typeof OPTIONS;
export type OptionValues = {
  readonly [Name in OptionName]?: (typeof OPTIONS)[Name] extends { value: string } ? string : true;
};

const TOPOLOGY_OPTIONS = ['export', 'bundle', 'connection', 'load-timeout', 'url', 'json'] as const;
const FILTER_OPTIONS = [
  'key',
  'reason',
  'error',
  'handler',
  'id',
  'group',
  'older-than',
  'newer-than',
  'limit',
] as const;

interface CommandDefinition {
  readonly help: string;
  readonly options: readonly OptionName[];
  /** Default: its group's one. */
  readonly operands?: readonly string[];
}

export const COMMANDS: Readonly<Record<string, CommandDefinition>> = {
  'topology show': { help: 'Print the exchanges, queues, bindings and handlers', options: TOPOLOGY_OPTIONS },
  'topology diff': {
    help: 'List what the broker lacks or has otherwise; changes nothing',
    options: ['management-url', 'accept-policy', ...TOPOLOGY_OPTIONS],
  },
  'topology apply': { help: 'Declare what is missing; deletes nothing', options: ['dry-run', ...TOPOLOGY_OPTIONS] },
  'topology prune': {
    help: 'Remove stale bindings and unneeded, empty side queues, after asking',
    options: ['management-url', 'dry-run', 'yes', ...TOPOLOGY_OPTIONS],
  },
  'topology export': {
    help: 'Write RabbitMQ definitions, AsyncAPI or a Mermaid diagram',
    options: ['format', ...TOPOLOGY_OPTIONS],
  },
  status: { help: `Count each queue's ready, retrying and parked messages`, options: TOPOLOGY_OPTIONS },
  'queue move': {
    help: `Give a queue the app's type and arguments, and keep its messages`,
    options: ['management-url', 'idle', 'timeout', 'dry-run', 'yes', ...TOPOLOGY_OPTIONS],
    operands: ['<queue>', '[module]'],
  },
  'dead summary': { help: 'Count parked messages by their error', options: [...FILTER_OPTIONS, 'url', 'json'] },
  'dead list': { help: 'Print parked messages; they stay parked', options: [...FILTER_OPTIONS, 'url', 'json'] },
  'dead replay': {
    help: 'Send parked messages back to their queue',
    options: [...FILTER_OPTIONS, 'rate', 'dry-run', 'url', 'json'],
  },
  'dead purge': {
    help: 'Delete parked messages, after asking',
    options: [...FILTER_OPTIONS, 'dry-run', 'yes', 'url', 'json'],
  },
  'dead export': {
    help: 'Write parked messages as JSON Lines; they stay parked',
    options: [...FILTER_OPTIONS, 'output', 'url', 'json'],
  },
  'dead import': {
    help: 'Check an exported file, and park its messages',
    options: ['dry-run', 'url', 'json'],
    operands: ['<queue>', '<file>'],
  },
  'outbox sql': { help: `Print the SQL that creates the outbox's tables`, options: ['schema'] },
  'outbox status': {
    help: `Count the outbox's messages, and list the failed ones`,
    options: ['limit', 'schema', 'database-url', 'json'],
  },
  'outbox retry': {
    help: 'Give failed messages new attempts',
    options: ['id', 'all', 'schema', 'database-url', 'json'],
  },
  console: {
    help: 'Serve the web console on this machine',
    options: ['queues', 'port', 'read-only', ...TOPOLOGY_OPTIONS.filter((name) => name !== 'json')],
  },
};

export const COMMAND_GROUPS: Readonly<Record<string, { readonly operand: string }>> = {
  topology: { operand: '[module]' },
  status: { operand: '[module]' },
  queue: { operand: '<queue>' },
  dead: { operand: '<queue>' },
  outbox: { operand: '' },
  console: { operand: '[module]' },
};

export const OPERAND_HELP: Readonly<Record<string, string>> = {
  '[module]': 'A compiled Nest module. Default: dist/app.module.js or dist/src/app.module.js',
  '<queue>': `The work queue's name, without '.dead'`,
  '<file>': 'A file from dead export, or - for stdin',
};

export function operandsOf(command: string): readonly string[] {
  return COMMANDS[command].operands ?? [COMMAND_GROUPS[command.split(' ')[0]].operand].filter(Boolean);
}

export function optionDefinition(name: OptionName): OptionDefinition {
  return OPTIONS[name];
}
