import { parseArgs } from 'node:util';
import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.module.js';
import { Demo } from './demo/demo.js';

/** Runs the fleet for ten seconds, and fails unless every consumer got what it should have. */
async function runOnce() {
  const app = await NestFactory.createApplicationContext(AppModule);
  app.enableShutdownHooks();
  const demo = app.get(Demo);
  await demo.run(10);
  await app.close();
  process.exitCode = demo.report() ? 0 : 1;
}

/** Keeps the fleet running behind `/health`, `/health/live`, `/history` and `/trucks/:id/position`. */
async function serve() {
  const app = await NestFactory.create(AppModule);
  app.enableShutdownHooks();
  await app.listen(process.env.PORT ?? 3000, process.env.HOST ?? '127.0.0.1');
  const url = await app.getUrl();
  console.log(`Try ${url}/health, ${url}/history and ${url}/trucks/7/position`);
  await app.get(Demo).run(Infinity);
}

const { values } = parseArgs({ options: { serve: { type: 'boolean' } } });
void (values.serve ? serve() : runOnce());
