import 'reflect-metadata';
import { randomBytes } from 'node:crypto';
import { test } from 'node:test';
import { Module, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  AmqpConnection,
  AmqpDeadLetters,
  AmqpModule,
  AmqpPublisher,
  AmqpRpcClient,
  type AmqpModuleOptions,
} from 'nestjs-amqp-kit';
import { connect } from 'nestjs-amqp-kit/client';

export const url = process.env.AMQP_URL!;
export const streamUrl = process.env.AMQP_STREAM_URL!;

/** The one retry delay to use beside the defaults. AMQP can't list queues, so the clean-up knows no others. */
export const RETRY_MS = 20;
const SIDE_QUEUES = ['.dead', ...[RETRY_MS, 1_000, 10_000, 60_000].map((ms) => `.retry.${ms}`)];
const TEST_TIMEOUT_MS = 90_000;

/** A test, after which all that it made through its `Scene` is closed and deleted. */
export function scenario(title: string, body: (scene: Scene) => Promise<void>): void {
  void test(title, { timeout: TEST_TIMEOUT_MS }, (context) => {
    const scene = new Scene();
    context.after(() => scene.close(), { timeout: TEST_TIMEOUT_MS });
    return body(scene);
  });
}

export function moduleOf(metadata: ModuleMetadata) {
  @Module(metadata)
  class AppModule {}
  return AppModule;
}

export class Scene {
  readonly #names: string[] = [];
  readonly #closers: (() => unknown)[] = [];

  /** A name that nobody else on the broker uses. */
  name(): string {
    return this.own(`test.compat.${randomBytes(6).toString('hex')}`);
  }

  /** Has a name that was derived from `name()` deleted too. */
  own(name: string): string {
    this.#names.push(name);
    return name;
  }

  closing<T extends { close(): unknown }>(thing: T): T {
    this.#closers.unshift(() => thing.close());
    return thing;
  }

  async start(metadata: ModuleMetadata) {
    const options = { logger: false, abortOnError: false } as const;
    return this.closing(await NestFactory.createApplicationContext(moduleOf(metadata), options));
  }

  /** An app on the broker, with its services. */
  async boot(options: Partial<AmqpModuleOptions> = {}, providers: ModuleMetadata['providers'] = []) {
    const app = await this.start({ imports: [AmqpModule.forRoot({ url, ...options })], providers });
    return {
      app,
      connection: app.get(AmqpConnection),
      publisher: app.get(AmqpPublisher),
      rpc: app.get(AmqpRpcClient),
      deadLetters: app.get(AmqpDeadLetters),
    };
  }

  /** A confirm channel on a connection of its own. */
  async channel() {
    return this.closing(await connect(url)).channel({ confirm: true });
  }

  async close(): Promise<void> {
    try {
      for (const close of this.#closers) await close();
    } finally {
      await this.#deleteAll();
    }
  }

  async #deleteAll(): Promise<void> {
    const connection = await connect(url);
    try {
      const channel = await connection.channel();
      for (const name of this.#names) {
        await channel.exchangeDelete(name);
        for (const suffix of ['', ...SIDE_QUEUES]) await channel.queueDelete(name + suffix);
      }
    } finally {
      await connection.close();
    }
  }
}
