import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { promisify } from 'node:util';
import webpack from 'webpack';
import { MANIFEST, ROOT } from '../../scripts/run.mjs';
import { readPage } from '../docs/pages.mjs';
import { Folder, INSTALL_TIMEOUT_MS } from './folder.mjs';

const HERE = join(ROOT, 'test/install');
const NPM_FLAGS = ['--include=dev', '--prefer-offline', '--no-audit', '--no-fund'];
const INSTALLING = { timeoutMs: INSTALL_TIMEOUT_MS };
/** Makes `require` take the CommonJS build, as jest does. */
const COMMONJS_BUILD = '--no-experimental-require-module';
const README_URL = `'amqp://localhost'`;

/** Copies the app `name` out of the checkout, installs the package from `source`, and uses it as the README says. */
export async function checkNestApp(name, { sandbox, source, url }) {
  const app = new Folder(sandbox, join(sandbox.folder, name));
  cpSync(join(HERE, name), app.path, { recursive: true });
  cpSync(join(HERE, 'src'), join(app.path, 'src'), { recursive: true });
  writeFileSync(join(app.path, 'src/app.module.ts'), readmeExample(url));

  await app.step('its locked dependencies install', ['npm', 'ci', '--ignore-scripts', ...NPM_FLAGS], INSTALLING);
  await app.step('the package installs', ['npm', 'install', source, ...NPM_FLAGS], INSTALLING);
  assertAbsent(app, '@opentelemetry/api');
  const { version } = JSON.parse(readFileSync(join(app.path, 'node_modules/@nestjs/core/package.json'), 'utf8'));
  assert.equal(`nest${parseInt(version)}`, name);

  await app.step(`the README's example compiles`, ['npm', 'run', 'build']);
  await app.step('a jest test passes on the in-memory broker', ['npm', 'test'], {
    prints: /Tests: +1 passed, 1 total/,
  });

  const cli = (...args) => [join(app.path, 'node_modules/.bin', MANIFEST.name), ...args];
  const ownVersion = new RegExp(`^${MANIFEST.version}$`, 'm');
  await app.step('the command line knows its version', cli('--version'), { prints: ownVersion });
  await app.step('topology diff misses the queues', cli('topology', 'diff'), { code: 1, prints: /receipts/ });
  await app.step('a message goes through', ['node', 'dist/main.js'], { prints: /The order was paid/ });
  await app.step('topology diff finds the queues', cli('topology', 'diff'));
  await app.step('dead list reads a dead queue', cli('dead', 'list', 'billing', '--url', url));

  const entryPoints = ['', '/client', '/amqp10', '/stream', '/testing', '/outbox', '/console'].map(
    (path) => MANIFEST.name + path,
  );
  await app.step('require and import give one instance', ['node', 'src/one-instance.mjs', ...entryPoints]);
}

/** An app with nothing but the package, whose peers npm is told to leave out. */
export async function checkBareApp({ sandbox, source, url }) {
  const app = new Folder(sandbox, join(sandbox.folder, 'bare'));
  mkdirSync(app.path);
  writeFileSync(join(app.path, 'package.json'), '{ "private": true }\n');
  for (const file of ['client.mjs', 'one-instance.mjs', 'web-socket.cjs'])
    cpSync(join(HERE, 'src', file), join(app.path, file));

  await app.step('the package installs', ['npm', 'install', source, '--legacy-peer-deps', ...NPM_FLAGS], INSTALLING);
  for (const peer of Object.keys(MANIFEST.peerDependencies)) assertAbsent(app, peer);
  await app.step('both builds of /client work', ['node', COMMONJS_BUILD, 'client.mjs'], { env: { AMQP_URL: url } });

  await checkWebSocket(app, 'without ws', /CONFIG_INVALID .* run npm install ws/);
  cpSync(join(ROOT, 'node_modules/ws'), join(app.path, 'node_modules/ws'), { recursive: true });
  await checkWebSocket(app, 'with ws', /CONNECT_FAILED .* HTTP 418/);

  const api = 'node_modules/@opentelemetry/api';
  cpSync(join(ROOT, api), join(app.path, api), { recursive: true });
  await app.step('/otel loads once its peer is there', ['node', 'one-instance.mjs', `${MANIFEST.name}/otel`]);
  await app.step('so does its CommonJS build', ['node', COMMONJS_BUILD, '-e', `require('${MANIFEST.name}/otel')`]);
}

/** Both builds, as they are and bundled. A bundle runs in a folder from which no package can be found. */
async function checkWebSocket(app, situation, prints) {
  await app.step(`ws:// ${situation}, from ESM`, ['node', 'web-socket.cjs'], { prints });
  await app.step(`ws:// ${situation}, from CommonJS`, ['node', COMMONJS_BUILD, 'web-socket.cjs'], { prints });
  for (const condition of ['import', 'require']) {
    const output = { path: `${app.path}-bundle`, filename: `${condition}.cjs` };
    const entry = join(app.path, 'web-socket.cjs');
    const config = { mode: 'none', target: 'node', entry, output, resolve: { conditionNames: [condition] } };
    const { errors } = (await promisify(webpack)(config)).toJson({ all: false, errors: true });
    assert.deepEqual(errors, []);
    const command = ['node', join(output.path, output.filename)];
    await app.step(`ws:// ${situation}, bundled by ${condition}`, command, { prints });
  }
}

/** With only the URL changed, and the two classes that the README leaves to its reader. */
function readmeExample(url) {
  const [{ code }] = readPage('README.md').examples;
  assert.ok(code.includes(README_URL), `The README's first example no longer connects to ${README_URL}`);
  return [
    `import { OrderDto, PaymentDto } from './dtos.js';`,
    code.replace(README_URL, JSON.stringify(url)),
    code.includes('export class AppModule') ? '' : 'export { AppModule };',
  ].join('\n');
}

function assertAbsent(app, name) {
  const { resolve } = createRequire(join(app.path, 'package.json'));
  assert.throws(() => resolve(name), { code: 'MODULE_NOT_FOUND' }, `${app.path} can load ${name}`);
}
