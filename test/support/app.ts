/** Boots real Nest apps for a test, and closes them after it. */
import { Module, type INestApplicationContext, type ModuleMetadata } from '@nestjs/common';
import { Test, type TestingModule } from '@nestjs/testing';
import {
  AmqpConnection,
  AmqpDeadLetters,
  AmqpHealthIndicator,
  AmqpModule,
  AmqpPublisher,
  AmqpRpcClient,
  type AmqpModuleOptions,
} from 'nestjs-amqp-kit';
import { brokerUrl } from './broker.js';
import { driver, OVER_AMQP10 } from './driver.js';

export interface LogLine {
  level: string;
  message: string;
  /** The stack and the logger's context. */
  rest: unknown[];
}

const open: INestApplicationContext[] = [];

afterEach(async () => {
  // After a failed boot Nest's `close` rejects with that failure, which the test has seen already.
  await Promise.allSettled(open.splice(0).map((app) => app.close()));
});

/** A logger for Nest that keeps its lines. Nest has one logger per process, so the latest one gets every app's. */
export function recordingLogger() {
  const logs: LogLine[] = [];
  const record =
    (level: string) =>
    (message: unknown, ...rest: unknown[]) =>
      void logs.push({ level, message: String(message), rest });
  return { logs, logger: { log: record('log'), warn: record('warn'), error: record('error') } };
}

/** Has an app that a test made by itself closed after that test. */
export function closedAfterTest<T extends INestApplicationContext>(app: T): T {
  open.push(app);
  return app;
}

/** `forRoot` options that reach the test broker. */
export function brokerOptions(options: Partial<AmqpModuleOptions> = {}): AmqpModuleOptions {
  return { url: brokerUrl, ...(OVER_AMQP10 && { driver }), ...options };
}

/** `it`, for what can't hold over AMQP 1.0. Say why at the test. */
export const itOver091 = OVER_AMQP10 ? it.skip : it;

/** For tests that aren't about side queues: a failure parks at once, in a queue that is quick to declare. */
export const NO_RETRIES = { defaults: { retry: false }, sideQueues: { type: 'classic' } } as const;

/** Builds the app without starting it. `options` go to `forRoot`; with `null`, `metadata` brings its own imports. */
export async function compileApp(options: Partial<AmqpModuleOptions> | null, metadata: ModuleMetadata = {}) {
  const root = options === null ? [] : [AmqpModule.forRoot(brokerOptions(options))];
  @Module({ ...metadata, imports: [...root, ...(metadata.imports ?? [])] })
  class AppModule {}

  const { logs, logger } = recordingLogger();
  const app: TestingModule = await Test.createTestingModule({ imports: [AppModule] })
    .setLogger(logger)
    .compile();
  open.push(app);
  return {
    app,
    logs,
    get publisher() {
      return app.get(AmqpPublisher);
    },
    get rpc() {
      return app.get(AmqpRpcClient);
    },
    get connection() {
      return app.get(AmqpConnection);
    },
    get deadLetters() {
      return app.get(AmqpDeadLetters);
    },
    get health() {
      return app.get(AmqpHealthIndicator);
    },
  };
}

/** Builds the app and runs its start-up hooks. */
export async function startApp(options: Partial<AmqpModuleOptions> | null = {}, metadata: ModuleMetadata = {}) {
  const built = await compileApp(options, metadata);
  await built.app.init();
  return built;
}
