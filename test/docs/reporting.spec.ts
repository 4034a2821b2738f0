/** These recipes run as processes, since pino writes to the real stdout and Sentry patches Node's modules. */
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { gunzipSync } from 'node:zlib';
import { startApp } from '../support/app.js';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { CHILD_ENV, compileProgram } from '../support/compile.js';
import { temporaryFolder } from '../support/temporary-folder.js';
import { until } from '../support/wait.js';
import { serve } from './loopback.js';
import { scriptOf, type Recipe } from './recipe.js';

describeBroker('the recipes for reporting', () => {
  const folder = temporaryFolder();
  let child: ChildProcess | undefined;
  beforeAll(() => void compileProgram(folder, 'test/support/driver'));
  afterEach(() => void child?.kill('SIGKILL'));

  /** Resolves, once the app has started, with the lines of its output, which go on growing. */
  async function start(recipe: Recipe, env: Record<string, string> = {}): Promise<string[]> {
    const file = join(folder, `${recipe.page}.js`);
    const body = `${scriptOf(recipe)}\nconsole.log('{"started":true}');`;
    writeFileSync(file, `require('reflect-metadata');\n(async (scope) => {\n${body}\n})({});`);
    const started = (child = spawn(process.execPath, [file], { env: { ...CHILD_ENV, AMQP_URL: brokerUrl, ...env } }));
    const lines: string[] = [];
    for (const input of [started.stdout, started.stderr])
      createInterface({ input }).on('line', (line) => lines.push(line));
    await until(
      () => {
        if (started.exitCode !== null) throw new Error(lines.join('\n'));
        return lines.includes('{"started":true}');
      },
      'the app to start',
      25_000,
    );
    return lines;
  }

  it(`give the handler's lines and the module's the message's fields in pino`, async () => {
    const queue = uniqueName('billing');
    const lines = await start({ page: 'logging', names: { billing: queue }, blocks: [0, 1] });
    const { publisher } = await startApp();
    await publisher.sendToQueue(queue, { id: '7', cents: 0 }, { messageId: 'm-7' });
    await until(() => lines.some((line) => line.includes('"parked"')), 'the parking');

    const fields = { subscription: 'Billing.charge', queue, messageId: 'm-7', attempt: 1 };
    expect(lines.map((line) => JSON.parse(line)).filter(({ messageId }) => messageId)).toMatchObject([
      { ...fields, context: 'Billing', msg: 'Charging order 7' },
      {
        ...fields,
        context: 'Amqp',
        type: 'parked',
        error: { type: 'NonRetryableError', message: 'Nothing to charge' },
      },
    ]);
  });

  it(`give the module's lines their fields in Nest's JSON logger`, async () => {
    const queue = uniqueName('billing');
    const lines = await start({ page: 'logging', names: { billing: queue }, blocks: [0, 2] });
    const { publisher } = await startApp();
    await publisher.sendToQueue(queue, { id: '7', cents: 0 }, { messageId: 'm-7' });

    expect(JSON.parse(await until(() => lines.find((line) => line.includes('"parked"')), 'the parking'))).toMatchObject(
      {
        message: expect.stringContaining('Billing.charge failed'),
        params: { type: 'parked', queue, messageId: 'm-7' },
      },
    );
  });

  it('send Sentry one report for each parked message, with its own user', async () => {
    const reports: any[] = [];
    const host = await serve((body, response, { headers }) => {
      const envelope = (headers['content-encoding'] === 'gzip' ? gunzipSync(body) : body).toString();
      const items = envelope
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line));
      reports.push(...items.filter(({ exception }) => exception));
      response.end('{}');
    });
    const queue = uniqueName('billing');
    await start({ page: 'sentry', names: { billing: queue } }, { SENTRY_DSN: `http://key@${host}/1` });
    const { publisher } = await startApp();
    await publisher.sendToQueue(queue, { id: '1', customer: 'ann' }, { messageId: 'm-1' });
    await publisher.sendToQueue(queue, { id: '2', customer: 'bob' }, { messageId: 'm-2' });
    await publisher.sendToQueue(queue, Buffer.from('{'), { messageId: 'm-3', contentType: 'application/json' });
    await until(() => reports.length >= 3, 'three reports');
    child.kill('SIGTERM');
    await once(child, 'exit');

    const summaries = reports.map(({ extra, user, exception }) => [
      extra.messageId,
      extra.attempt,
      user?.id,
      exception.values.at(-1).value,
    ]);
    expect(summaries.sort()).toEqual([
      ['m-1', 2, 'ann', 'The card for order 1 was declined'],
      ['m-2', 2, 'bob', 'The card for order 2 was declined'],
      ['m-3', 1, undefined, expect.stringContaining('JSON')],
    ]);
    for (const { tags } of reports)
      expect(tags).toMatchObject({ outcome: 'parked', subscription: 'Billing.charge', queue });
  });
});
