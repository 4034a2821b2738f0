/** Reads the options from the installed packages' own types, so an upgrade that adds one fails here until the guide has it. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';

const read = (path: string) => readFileSync(join(__dirname, '../..', path), 'utf8');

/** The properties of these interfaces, nested ones included. */
function optionsIn(path: string, ...interfaces: string[]): string[] {
  const { statements } = ts.createSourceFile(path, read(`node_modules/${path}`), ts.ScriptTarget.Latest);
  const found = statements.filter((node) => ts.isInterfaceDeclaration(node) && interfaces.includes(node.name.text));
  expect(found).toHaveLength(interfaces.length);
  const names: string[] = [];
  const visit = (node: ts.Node): void => {
    if (ts.isPropertySignature(node)) names.push((node.name as ts.Identifier).text);
    node.forEachChild(visit);
  };
  found.forEach(visit);
  return names;
}

/** Those that the left-hand column of no table names in code. */
function missingFrom(guide: string, options: string[], alsoRight: string[] = []): string[] {
  const rows = read(guide).match(/^\|.*/gm)!;
  const cells = rows.map((row) =>
    alsoRight.some((name) => row.startsWith(`| \`${name}\``)) ? row : row.split('|')[1],
  );
  const words = new Set(cells.flatMap((cell) => cell.match(/`[^`]*`/g) ?? []).flatMap((code) => code.match(/\w+/g)));
  return options.filter((name) => !words.has(name));
}

it(`the guide from Nest's RMQ transport has a row for each of its options`, () => {
  const options = [
    ...optionsIn('@nestjs/microservices/interfaces/microservice-configuration.interface.d.ts', 'RmqOptions'),
    ...optionsIn('@nestjs/microservices/external/rmq-url.interface.d.ts', 'AmqpConnectionManagerSocketOptions'),
  ];

  expect(missingFrom('docs/migrating-from-rmq-transport.md', options)).toEqual(['transport', 'options']);
});

it('the guide from golevelup has a row for each of its options', () => {
  const options = optionsIn(
    '@golevelup/nestjs-rabbitmq/lib/rabbitmq.interfaces.d.ts',
    'RabbitMQConfig',
    'RabbitMQExchangeConfig',
    'RabbitMQQueueConfig',
    'RabbitMQExchangeBindingConfig',
    'RabbitMQChannelConfig',
    'ConnectionInitOptions',
    'MessageHandlerOptions',
    'QueueOptions',
    'BatchOptions',
    'RequestOptions',
  );
  const listedOnTheRight = [
    'exchanges',
    'exchangeBindings',
    'prefetchCount',
    'defaultExchangeType',
    'queueOptions',
    'request',
  ];

  expect(missingFrom('docs/migrating-from-golevelup.md', options, listedOnTheRight)).toEqual([]);
});
