import { parseArgs } from 'node:util';
import { Module, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AmqpTestingModule } from 'nestjs-amqp-kit/testing';
import { AppModule } from './app.module.js';
import { BadOrders } from './demo/bad-orders.js';
import { Demo } from './demo/demo.js';

@Module({ imports: [AppModule, AmqpTestingModule.forRoot()] })
class InMemoryAppModule {}

/** Runs the fleet for ten seconds, and fails unless every consumer got what it should have. */
async function runOnce(root: Type) {
  const app = await NestFactory.createApplicationContext(root);
  app.enableShutdownHooks();
  const demo = app.get(Demo);
  await demo.run(10);
  await app.close();
  process.exitCode = demo.report() ? 0 : 1;
}

/** Keeps the fleet running behind the console at `/amqp`, and `/health`, `/health/live`, `/metrics`, `/history` and `/trucks/:id/position`. */
async function serve(root: Type) {
  const app = await NestFactory.create(root);
  app.enableShutdownHooks();
  await app.listen(process.env.PORT ?? 3000, process.env.HOST ?? '127.0.0.1');
  const url = await app.getUrl();
  await app.get(BadOrders).park();
  console.log(`\nThe console is at ${url}/amqp`);
  console.log(`Also try ${url}/health, ${url}/metrics, ${url}/history and ${url}/trucks/7/position\n`);
  await app.get(Demo).run(Infinity);
}

const { values } = parseArgs({ options: { serve: { type: 'boolean' }, 'in-memory': { type: 'boolean' } } });
const root = values['in-memory'] ? InMemoryAppModule : AppModule;
void (values.serve ? serve(root) : runOnce(root));
