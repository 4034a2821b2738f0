import { join } from 'node:path';
import { promisify } from 'node:util';
import webpack from 'webpack';
import { write } from './install.js';

const MAIN = `
const { NestFactory } = require('@nestjs/core');
const { AppModule } = require('../dist/app.module.js');
NestFactory.createApplicationContext(AppModule).then(() => console.log('started'));
`;

/** Bundles the app's fixture as `nest build --webpack` does, but with this package inside. Resolves with the new folder. */
export async function bundle(app: string): Promise<string> {
  const folder = join(app, 'bundled');
  write(join(folder, 'entry.js'), MAIN);
  const stats = await promisify(webpack)({
    mode: 'none',
    target: 'node',
    entry: join(folder, 'entry.js'),
    output: { path: join(folder, 'dist'), filename: 'main.js' },
    resolve: { conditionNames: ['import'] },
    externals: /^(@nestjs\/|rxjs|reflect-metadata)/,
    externalsType: 'commonjs',
  });
  expect(stats.toJson('errors-only').errors).toEqual([]);
  return folder;
}
