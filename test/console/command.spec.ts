/** The built package, as processes: the command, and an app that is bundled into one file. */
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import ts from 'typescript';
import { install, ROOT, write, type Installed } from '../cli/install.js';
import { brokerUrl, describeBroker } from '../support/broker.js';
import { orders, startConsole } from '../support/console.js';
import { temporaryFolder } from '../support/temporary-folder.js';
import { button, eventually, link, open, sees } from './browser.js';

describeBroker('the built package', () => {
  const folder = temporaryFolder();
  const children: ReturnType<typeof spawn>[] = [];
  let installed: Installed;
  beforeAll(async () => void (installed = await install(folder)), 240_000);
  afterEach(() => children.splice(0).forEach((child) => child.kill('SIGKILL')));

  function start(args: string[], env = {}) {
    const child = spawn(process.execPath, args, { cwd: installed.nest11, env });
    children.push(child);
    const output = { stdout: '', stderr: '' };
    child.stdout.on('data', (text) => (output.stdout += text));
    child.stderr.on('data', (text) => (output.stderr += text));
    const url = () =>
      eventually(() => {
        if (child.exitCode !== null) throw new Error(output.stderr);
        return /^(http\S+)\n/.exec(output.stdout)?.[1];
      }, 'the link');
    return { child, output, url, exitCode: once(child, 'close').then(([code]) => code) };
  }
  const command = (args: string[], env = {}) => start([installed.bin, 'console', ...args], env);

  it(`serves an app's queues to the one browser that has the token, and stops a replay at Ctrl-C`, async () => {
    const scene = await startConsole();
    await scene.park(orders(5));
    scene.bank.isUp = true;
    const handlers = { charge: { exchange: scene.queue, routingKey: 'order.#', queue: scene.queue } };
    const run = command(['dist/configured.module.js'], { APP: JSON.stringify({ url: brokerUrl, handlers }) });
    const url = await run.url();
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=\w{48}$/);
    expect((await fetch(`${url}0`)).status).toBe(403);
    const [renamed] = await once(get(url, { headers: { host: 'other.invalid' } }), 'response');
    expect(renamed.resume().statusCode).toBe(403);

    const page = await open(url);
    await sees(page.getByRole('row', { name: scene.queue }), 'charge');
    for (const other of [url, page.url(), `${page.url()}api/overview`]) expect((await fetch(other)).status).toBe(403);
    expect(await button(page, /Pause/).count()).toBe(0);
    if (process.env.SCREENSHOTS)
      await page.screenshot({ path: join(process.env.SCREENSHOTS, 'command.png'), caret: 'initial' });

    await link(page, `5 parked in ${scene.queue}`).click();
    await button(page, 'Replay all 5').click();
    await page.getByLabel('Messages per second').fill('0.01');
    await button(page, 'Replay 5 messages').click();
    await eventually(() => scene.handled.length === 1, 'the first order');
    run.child.kill('SIGINT');
    expect(await run.exitCode).toBe(130);
    expect(run.output.stderr).toMatch(/The replay .* was stopped \(messages: 1\)/);
    expect((await scene.deadLetters.list(scene.queue)).map(({ payload }: any) => payload.id)).toEqual([2, 3, 4, 5]);
  });

  it('needs no module for named queues, and can be read-only', async () => {
    const scene = await startConsole();
    await scene.park(orders(1));
    const page = await open(await command(['--queues', scene.queue, '--read-only'], { AMQP_URL: brokerUrl }).url());
    await link(page, `1 parked in ${scene.queue}`).click();
    await sees(page, 'The bank is down for order 1');
    const purge = `fetch(location.pathname + 'api/purge', { method: 'POST' }).then((response) => response.json())`;
    expect(await page.evaluate(purge)).toEqual({ error: 'This console is read-only' });

    const denied = Object.assign(new URL(brokerUrl), { password: 'not-the-password', username: 'nobody' }).href;
    for (const [args, exitCode, problem] of [
      [['--queues', 'a,,b'], 2, 'a name in --queues'],
      [['--queues', 'a', 'dist/app.module.js'], 2, 'either a module or --queues'],
      [['--queues', 'a', '--port', new URL(scene.origin).port], 2, 'EADDRINUSE'],
      [['--queues', 'a', '--url', denied], 4, 'refused the credentials'],
    ] as const) {
      const run = command([...args], { AMQP_URL: brokerUrl });
      expect([await run.exitCode, run.output.stderr]).toEqual([exitCode, expect.stringContaining(problem)]);
    }
  });

  it(`serves the manual's example from a minified bundle, on Nest 12 and Fastify`, async () => {
    const [, example] = /```ts\n([^]+?)```/.exec(readFileSync(join(ROOT, 'docs/console.md'), 'utf8'))!;
    const source = `
      import { Injectable, Module, UnauthorizedException } from '@nestjs/common';
      import { NestFactory } from '@nestjs/core';
      import { FastifyAdapter } from '@nestjs/platform-fastify';
      import { AmqpModule } from 'nestjs-amqp-kit';
      ${example.replace(`'amqp://localhost'`, JSON.stringify(brokerUrl))}
      const app = await NestFactory.create(AppModule, new FastifyAdapter(), { logger: ['error'] });
      await app.setGlobalPrefix('api').listen(0, '127.0.0.1');
      console.log(await app.getUrl());`;
    const compilerOptions = { experimentalDecorators: true, target: 'es2022', module: 'es2022' } as any;
    const [main, bundle] = ['main.js', 'bundle/main.js'].map((file) => join(installed.nest12, file));
    write(main, ts.transpileModule(source, { compilerOptions }).outputText);
    const flags = [
      '--bundle',
      '--minify',
      '--platform=node',
      '--format=esm',
      '--external:@nestjs/*',
      '--log-level=error',
    ];
    execFileSync(join(ROOT, 'node_modules/.bin/esbuild'), [main, ...flags, `--outfile=${bundle}`]);
    rmSync(join(installed.nest12, 'node_modules/nestjs-amqp-kit'), { recursive: true });

    const url = `${await start([bundle], { CONSOLE_PASSWORD: 'secret' }).url()}/api/amqp`;
    expect((await fetch(url)).status).toBe(401);
    const page = await open(url, { httpCredentials: { username: 'ops', password: 'secret' } });
    await sees(page, 'No queues yet');
    expect(await page.content()).toContain('The MIT License');
  });
});
