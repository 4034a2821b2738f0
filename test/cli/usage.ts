import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { OPTIONS } from '../../libs/cli/options.js';
import { ROOT } from './install.js';
import type { Scene } from './scene.js';

export function usageTests(scene: Scene): void {
  it('helps and tells its version with no module, no Nest and no broker', async () => {
    const cwd = join(scene.installed.bin, '..');
    const [all, one, version] = await Promise.all(
      [['--help'], ['dead', 'purge', '-h'], ['--version']].map((args) => scene.kit(args, { cwd })),
    );
    expect(all).toMatchObject({
      code: 0,
      stderr: '',
      stdout: expect.stringMatching(/topology diff[^]*dead replay[^]*Exit codes/),
    });
    expect(one.stdout).toContain('--yes');
    expect(one.stdout).not.toContain('--format');
    expect(version.stdout).toBe(`${JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8')).version}\n`);
    expect(readFileSync(scene.installed.bin, 'utf8')).toMatch(/^#!\/usr\/bin\/env node\n/);
  });

  it('has every option in its page', () => {
    const page = readFileSync(join(ROOT, 'docs/cli.md'), 'utf8');
    expect(Object.keys(OPTIONS).filter((name) => !page.includes(`\`--${name}`))).toEqual([]);
  });

  it.concurrent.each([
    [[], 'Give a command: topology show'],
    [['dead', 'lis', 'q'], 'did you mean list?'],
    [['dead', 'list'], `work queue's name`],
    [['dead', 'list', 'q'], '--url or AMQP_URL'],
    [['dead', 'list', 'q', 'r'], 'one operand'],
    [['dead', 'list', 'q'.repeat(251)], 'at most 255 bytes'],
    [['dead', 'list', 'q', '--yes'], 'dead list has no --yes'],
    [['dead', 'purge', 'q', '--dryrun'], 'did you mean --dry-run?'],
    [['dead', 'purge', 'q', '--yes=false'], '--yes takes no value'],
    [['dead', 'purge', 'q', '--error', ''], '--error needs a value'],
    [['dead', 'purge', 'q', '--error', '--dry-run'], '--error needs a value'],
    [['dead', 'purge', 'q', '--key', 'a', '--key', 'b'], '--key is given twice'],
    [['dead', 'purge', 'q', '--older-than', '7'], 'a number and a unit'],
    [['dead', 'purge', 'q', '--older-than', '2h', '--newer-than', '1h'], 'No message can match'],
    [['dead', 'purge', 'q', '--limit', '0'], 'whole number from 1'],
    [['dead', 'purge', 'q', '--reason', 'fail'], 'did you mean failed?'],
    [['dead', 'purge', 'q', '--group', 'Order *'], 'that dead summary prints'],
    [['dead', 'replay', 'q', '--rate', '1,000'], 'messages per second'],
    [['dead', 'import', 'q'], 'Give the file'],
    [['queue', 'move'], `Give the queue's name`],
    [['status', 'a', 'b'], 'one operand'],
    [['topology', 'export', '--format', 'yaml'], 'choose from definitions, asyncapi, mermaid'],
    [['topology', 'show', 'sample/main.js'], 'would start the app'],
  ])('exits with 2 for %j', async (args, problem) => {
    expect(await scene.kit(args)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(problem) });
  });

  it('prints no password, wherever it was put', async () => {
    const amqp = `127.0.0.1:${scene.broker.ports.amqp}`;
    const http = `127.0.0.1:${scene.broker.ports.management}`;
    const diff = ['topology', 'diff', 'dist/configured.module.js', '--management-url'];
    const cases: [string[], number, string][] = [
      [['dead', 'list', 'q', '--url', `amqp://guest:s3cret@${amqp}`], 4, amqp],
      [['dead', 'list', 'q', '--url', `amqp://guest:s3cret/s3cret@${amqp}`], 2, '--url is ambiguous'],
      [['dead', 'list', `amqp://guest:s3cret@${amqp}`], 2, 'goes after --url'],
      [[`amqp://guest:s3cret@${amqp}`], 2, 'Unknown command;'],
      [['dead', 'list', 'q', `--uri=amqp://guest:s3cret@${amqp}`], 2, 'did you mean --url?'],
      [['topology', 'show', `amqp://guest:s3cret@${amqp}`], 3, 'There is no file'],
      [[...diff, `http://guest:s3cret@${http}`], 4, '401'],
      [[...diff, `http://guest:s3cret/s3cret@${http}`], 2, 'percent-encoded'],
      [[...diff, `guest:s3cret@${http}`], 2, 'must be a URL'],
    ];
    for (const [args, code, problem] of cases) {
      const run = await scene.kit(args, { app: { url: scene.broker.url } });
      expect(run).toMatchObject({ code, stderr: expect.stringContaining(problem) });
      expect(run.stdout + run.stderr).not.toContain('s3cret');
    }
  });

  it('exits with 4 when what answers is neither a broker nor its management API', async () => {
    const server = createServer((_request, response) => response.end('<html>')).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    const [amqp, http] = await Promise.all([
      scene.kit(['dead', 'list', 'q', '--url', `amqp://${address}`]),
      scene.kit(['topology', 'diff', 'dist/configured.module.js'], {
        app: { url: scene.broker.url },
        env: { AMQP_MANAGEMENT_URL: `http://${address}` },
      }),
    ]).finally(() => server.close());
    expect(amqp).toMatchObject({ code: 4, stderr: expect.stringContaining(address) });
    expect(http).toMatchObject({ code: 4, stderr: expect.stringContaining(`isn't that of RabbitMQ's management API`) });
  });
}
