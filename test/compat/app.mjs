import { randomUUID } from 'node:crypto';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MANIFEST, ROOT } from '../../scripts/run.mjs';
import { Folder } from '../install/folder.mjs';
import { runTests } from './run-tests.mjs';

const PROGRAMS = join(ROOT, 'test/compat/programs');

/** A user's project outside the checkout, with one build of the package and the programs of some releases. */
export class App extends Folder {
  #programs;

  /** `releases` are short hashes. One that added nothing to the API has no program. */
  static async install(sandbox, build, releases) {
    const app = new App(sandbox, join(sandbox.folder, build.name, build.name));
    app.build = build;
    app.package = join(app.path, 'node_modules', MANIFEST.name);
    app.#programs = releases.filter((name) => existsSync(join(PROGRAMS, name)));

    mkdirSync(app.package, { recursive: true });
    // Nest and the other peers are found one folder up.
    symlinkSync(join(ROOT, 'node_modules'), join(app.path, '../node_modules'));
    await app.step('the package unpacks', ['tar', '-xzf', build.tarball, '-C', app.package, '--strip-components=1']);

    writeFileSync(join(app.path, 'package.json'), '{ "name": "program", "version": "1.0.0", "private": true }\n');
    cpSync(join(ROOT, 'test/install/nest11/tsconfig.json'), join(app.path, 'tsconfig.json'));
    for (const name of ['support', ...app.#programs]) {
      cpSync(join(PROGRAMS, name), join(app.path, 'src', name), { recursive: true });
    }
    cpSync(join(PROGRAMS, '../side-by-side'), join(app.path, 'src/side-by-side'), { recursive: true });
    return app;
  }

  get bin() {
    const { bin } = JSON.parse(readFileSync(join(this.package, 'package.json'), 'utf8'));
    return join(this.package, bin[MANIFEST.name]);
  }

  /** The programs' sources, with their helpers. */
  get sources() {
    const src = join(this.path, 'src');
    return readdirSync(src, { recursive: true })
      .filter((file) => file.endsWith('.ts') && !file.startsWith('side-by-side'))
      .map((file) => join(src, file));
  }

  /** Each value that the entry points give at run time, as 'specifier name'. */
  async values(specifiers) {
    const list = `${JSON.stringify(specifiers)}.flatMap((s) => Object.keys(require(s)).map((name) => s + ' ' + name))`;
    const command = [process.execPath, '--no-warnings', '-p', `JSON.stringify(${list})`];
    return JSON.parse(await this.step('the entry points load', command));
  }

  compile() {
    return this.step('the programs compile', [process.execPath, join(ROOT, 'node_modules/typescript/bin/tsc')]);
  }

  /** Runs every `*.test.ts` but `except` in one process, and resolves with what `programs/support/trail.ts` recorded. */
  async run(what, env, { nodeFlags = [], except } = {}) {
    const trail = join(this.path, `${randomUUID()}.jsonl`);
    writeFileSync(trail, '');
    const requires = this.#programs.flatMap((name) =>
      readdirSync(join(this.path, 'dist', name))
        .filter((file) => file.endsWith('.test.js') && file !== `${except}.test.js`)
        .map((file) => `require('./dist/${name}/${file}');\n`),
    );
    writeFileSync(join(this.path, 'main.js'), requires.join(''));
    await runTests(this, what, [...nodeFlags, 'main.js'], { ...env, COMPAT_BIN: this.bin, COMPAT_TRAIL: trail });
    const lines = readFileSync(trail, 'utf8').split('\n').filter(Boolean);
    return lines.map((line) => JSON.parse(line));
  }
}
