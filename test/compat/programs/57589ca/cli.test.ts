import assert from 'node:assert/strict';
import { closeSync, openSync } from 'node:fs';
import { createServer } from 'node:http';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { NonRetryableError } from 'nestjs-amqp-kit';
import { cli } from '../support/cli.js';
import { equal, filled, has } from '../support/expect.js';
import { scenario, url } from '../support/scene.js';
import { fakeBroker, listen } from '../support/servers.js';

const MODULE = join(__dirname, 'shop.module.js');

scenario('the command line has help and a version', async () => {
  const verbs = { topology: ['show', 'diff', 'apply', 'export'], dead: ['list', 'replay', 'purge'] };
  const commands = Object.entries(verbs).flatMap(([group, all]) => all.map((verb) => [group, verb]));
  for (const command of commands) {
    for (const flag of ['--help', '-h']) assert.match(await cli([...command, flag]), new RegExp(command.join(' ')));
  }
  for (const flag of ['--version', '-v']) assert.match(await cli([flag]), /^\d+\.\d+\.\d+/);
});

scenario('the topology is shown, exported, compared and applied', async (scene) => {
  const name = scene.name();
  const dead = `${name}.dead`;
  const choice = ['--export', 'ShopModule', '--connection', 'default', '--load-timeout', '50s', '--url', url];
  const topology = (verb: string, flags: string[], exitCode = 0) =>
    cli(['topology', verb, MODULE, ...choice, ...flags], { exitCode, env: { SHOP: name } });
  const report = async (verb: string, flags: string[] = [], exitCode = 0) =>
    JSON.parse(await topology(verb, ['--json', ...flags], exitCode));
  const queues = [{ name }, { name: dead }];

  has(await report('show'), {
    connections: [{ connection: 'default', exchanges: [{ name }], queues, handlers: [{ name: 'Billing.charge' }] }],
  });
  has(await report('export', ['--format', 'definitions']), {
    exchanges: [{ name, type: 'topic' }],
    queues,
    bindings: [{ source: name, destination: name, routing_key: 'order.*' }],
  });
  assert.match((await report('export', ['--format', 'asyncapi'])).asyncapi, /^3\./);
  assert.match(await topology('export', ['--format', 'mermaid']), /^flowchart.*Billing\.charge/s);

  await report('apply', ['--dry-run']);
  const differences = [name, name, dead].map((name) => ({ problem: 'missing', name }));
  has(await report('diff', [], 1), { connections: [{ complete: false, differences }] });
  await report('apply');
  has(await report('diff'), { connections: [{ differences: [] }] });

  // The management API of a broker that holds nothing.
  const empty = createServer((_request, response) => response.end('[]'));
  const management = ['--management-url', `http://127.0.0.1:${await listen(scene, empty)}`];
  has(await report('diff', management, 1), { connections: [{ complete: true }] });
});

scenario('parked messages are chosen by every filter', async (scene) => {
  const [exchange, queue] = [scene.name(), scene.name()];
  const { connection, publisher, deadLetters } = await scene.boot({ sideQueues: { type: 'classic' } });
  const replayed: string[] = [];
  let isBroken = true;
  await connection.subscribe<string>({ name: 'billing', exchange, queue, retry: false, concurrency: 1 }, (id) => {
    if (isBroken) throw new NonRetryableError(`declined ${id}`);
    replayed.push(id);
  });
  for (const id of 'abcd') await publisher.publish(exchange, `order.${id}`, id, { messageId: id });
  await filled(4, () => deadLetters.list(queue));
  isBroken = false;

  const dead = async (verb: string, ...flags: string[]) =>
    JSON.parse(await cli(['dead', verb, queue, '--url', url, '--json', ...flags]));
  const listed = async (...flags: string[]) =>
    (await dead('list', ...flags)).map(({ payload }: { payload: string }) => payload).join('');
  has(await dead('list', '--limit', '1'), [
    { exchange, routingKey: 'order.a', reason: 'failed', handler: 'billing', attempts: 1, bodyBase64: btoa('"a"') },
  ]);
  equal(await listed('--key', '*.b'), 'b');
  equal(await listed('--error', 'declined c'), 'c');
  equal(await listed('--id', 'd'), 'd');
  equal(await listed('--reason', 'invalid'), '');
  equal(await listed('--handler', 'other'), '');
  equal(await listed('--older-than', '1h'), '');
  equal(await listed('--newer-than', '1ms'), '');

  const only = (id: string) => [
    ...['--key', 'order.*', '--reason', 'failed', '--error', 'declined', '--handler', 'billing', '--id', id],
    ...['--older-than', '1ms', '--newer-than', '1h', '--limit', 'all'],
  ];
  await dead('replay', '--dry-run');
  await dead('purge', '--dry-run');
  has(await dead('replay', ...only('a')), { action: 'replay', queue, count: 1, dryRun: false, interrupted: false });
  equal(await filled(1, replayed), ['a']);
  await cli(['dead', 'purge', queue, '--url', url], { exitCode: 5 });
  has(await dead('purge', ...only('b'), '--yes'), { action: 'purge', count: 1 });
  has(await dead('purge', '--limit', '1', '-y'), { count: 1 });
  equal(await listed(), 'd');
});

scenario('each failure of the command line has its exit code', async (scene) => {
  await cli(['dead', 'list'], { exitCode: 2 });
  await cli(['topology', 'show', join(__dirname, 'missing.js')], { exitCode: 3 });
  await cli(['dead', 'list', scene.name(), '--url', url], { exitCode: 4 });
  const readOnly = openSync(__filename, 'r');
  await cli(['--version'], { exitCode: 70, stdout: readOnly }).finally(() => closeSync(readOnly));

  for (const [signal, exitCode] of [
    ['SIGINT', 130],
    ['SIGTERM', 143],
  ] as const) {
    const sockets: Socket[] = [];
    const silent = await fakeBroker(scene, (socket) => sockets.push(socket));
    await cli(['topology', 'diff', MODULE, '--export', 'ShopModule', '--connection', 'default', '--url', silent], {
      exitCode,
      env: { SHOP: scene.name() },
      meanwhile: (child) => filled(1, sockets).then(() => child.kill(signal)),
    });
  }
});
